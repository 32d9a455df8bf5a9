"""What the tests of grid models share."""

import numpy as np

from systems import array_of

GRAY_SCOTT = {
    "equations": {"U": "2e-5*laplace(U) - U*V^2 + F*(1 - U)", "V": "1e-5*laplace(V) + U*V^2 - (F + k)*V"},
    "parameters": {"F": 0.04, "k": 0.06},
    "spacing": 2.5 / 256,
}


class Run:
    """A job that has succeeded. Indexing gives an output."""

    def __init__(self, daemon, kind="reaction_diffusion", **fields):
        self.daemon = daemon
        self.job = daemon.run(kind=kind, **listed(fields))
        assert self.job["status"] == "succeeded", self.job["error"]
        self.result = self.job["result"]

    def __getitem__(self, name):
        return array_of(self.daemon, self.job, name)


def listed(value):
    if isinstance(value, dict):
        return {key: listed(member) for key, member in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def failure(daemon, kind="reaction_diffusion", **fields):
    """The error of a request that is refused, or of a job that fails."""
    reply = daemon.call("POST", "/v1/jobs?wait=100", json={"kind": kind, **listed(fields)})
    if reply.status_code != 201:
        assert reply.status_code in (413, 422), reply.text
        return reply.json()
    assert reply.json()["status"] == "failed", reply.text
    return reply.json()["error"]


def centres(count, spacing):
    return (np.arange(count) + 0.5) * spacing


def assert_near(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)
