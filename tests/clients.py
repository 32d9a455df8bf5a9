"""What the tests of the clients share."""

import contextlib
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import numpy as np

import meshes
import systems


def job_of_each_kind():
    """Each kind's fields, with arrays among them, an output, and what that must be."""
    a, x = systems.poisson(9, 8), np.arange(72.0)
    points, cells = meshes.square(6)
    wave = np.cos(2 * np.pi * np.arange(16) / 16)
    decay = (1 - 0.1 * 4 * np.sin(np.pi / 16) ** 2) ** 10
    bare = {"t_end": 1, "shape": [8, 8], "species": 1, "initial.biomass": np.zeros((8, 8))}
    return {
        "linear": ({"matrix": a, "rhs": a @ x, "tolerance": 1e-12}, "x", x),
        "mesh": (
            {"mesh.points": points, "mesh.cells": cells, "values": points[:, 0], "sweeps": 3},
            "values",
            meshes.swept(meshes.adjacency(cells, 36), points[:, 0], 3),
        ),
        "reduce": ({"array": x.reshape(9, 8), "ops": ["sum"], "axis": 0}, "sum", x.reshape(9, 8).sum(0)),
        "reaction_diffusion": (
            {"shape": [16], "equations.u": "laplace(u)", "initial.u": wave, "t_end": 1, "dt": 0.1}
            | {"stepper": "euler", "boundary": "periodic"},
            "u",
            decay * wave,
        ),
        "vegetation": (bare, "total_biomass", np.zeros((8, 8))),
        "eliashberg": (
            {"mode": "gap", "a2f.einstein": 10, "a2f.lambda": 1, "mu_star": 0.1, "temperature_k": 5},
            "omega",
            lambda omega: (2 * np.arange(len(omega)) + 1) * np.pi * 5 * 0.08617333262,
        ),
    }


def assert_is(found, expected):
    np.testing.assert_allclose(found, expected(found) if callable(expected) else expected, atol=1e-8)


def certify(folder, name):
    """Makes NAME.pem and NAME.key for 127.0.0.1, and returns the daemon's flags for them."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return "--tls-certificate", str(certificate), "--tls-key", str(key)


class Relay:
    """Stands between a client and the daemon, at one address however often that restarts."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.sent = self.received = 0  # by the client
        self.cuts = []  # the connection ends, once each, when `received` reaches these
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.connect, args=self.listener.accept()[:1], daemon=True).start()

    def connect(self, client):
        address = "127.0.0.1", urlsplit(self.daemon.url).port
        with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.carry_up, args=(client, server), daemon=True).start()
            while piece := server.recv(1 << 16):
                is_cut = self.cuts and self.received + len(piece) > self.cuts[0]
                piece = piece[: self.cuts.pop(0) - self.received] if is_cut else piece
                self.received += len(piece)
                client.sendall(piece)
                if is_cut:
                    break
            client.shutdown(socket.SHUT_RDWR)

    def carry_up(self, client, server):
        with contextlib.suppress(OSError):
            while piece := client.recv(1 << 16):
                self.sent += len(piece)
                server.sendall(piece)
            server.shutdown(socket.SHUT_RDWR)

    def sent_during(self, work):
        before = self.sent
        work()
        return self.sent - before

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
