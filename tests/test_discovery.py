"""The daemon's description of itself agrees with what it does."""

import json

import pytest

from harness import ROOT
from systems import SMALL


def test_kinds_and_devices(daemon):
    (linear,) = (kind for kind in daemon.json("GET", "/v1/kinds")["kinds"] if kind["name"] == "linear")
    job = daemon.run(**SMALL)
    defaults = {name: field["default"] for name, field in linear["fields"].items() if "default" in field}
    assert job["request"] == defaults | SMALL | {"kind": "linear"}
    assert (linear["required"], linear["outputs"]) == (["kind", "matrix"], list(job["outputs"]))
    (device,) = (
        device for device in daemon.json("GET", "/v1/devices")["devices"] if device["name"] == job["device"]
    )
    assert device["ready"]
    assert device["memory_bytes"] > 0


def test_openapi_is_valid_and_describes_real_traffic(daemon):
    validator = pytest.importorskip("openapi_spec_validator")
    jsonschema = pytest.importorskip("jsonschema")
    spec = daemon.json("GET", "/openapi.json")
    validator.validate(spec)

    def fits(value, name):
        return jsonschema.Draft202012Validator(spec | {"$ref": f"#/components/schemas/{name}"}).is_valid(
            value
        )

    for example in (ROOT / "examples").glob("*.json"):
        assert fits(json.loads(example.read_text()), "Request")
    assert not fits({"kind": "linear", **SMALL, "tolerance": 2}, "Request")
    batch = daemon.run(**SMALL, sweep={"max_iterations": [1, 9]})
    assert fits(batch, "Batch")
    assert fits(batch["jobs"][0]["request"], "Request")
    assert fits(daemon.json("GET", "/v1/jobs?limit=2"), "Jobs")
    assert fits(daemon.json("GET", "/v1/jobs?limit=0", 422), "Problem")
    for path, methods in spec["paths"].items():
        if "get" in methods and "{" not in path and path not in ("/metrics", "/"):
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            assert fits(daemon.json("GET", path), schema["$ref"].rpartition("/")[2])
