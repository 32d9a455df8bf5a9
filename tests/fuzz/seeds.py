"""Writes a folder of first inputs for each target of parsers.c. usage: seeds.py FOLDER"""

import gzip
import json
import struct
import sys
import tempfile
from pathlib import Path

import meshio
import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import test_spectra
from harness import ROOT
from systems import mtx, npy, npz, poisson
from test_manual import REQUESTS
from test_mesh_parts import FORMATS, periodic_sheet


def meshes():
    points, tags = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1.0]]), [np.array([1, 2])]
    mesh = meshio.Mesh(
        points,
        [("triangle", [[0, 1, 2], [1, 2, 3]])],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={"plate": [1, 2]},
    )
    for version in ("2.2", "4.1"):
        for binary in (False, True):
            with tempfile.NamedTemporaryFile() as file:
                meshio.gmsh.write(file.name, mesh, version, binary)
                yield file.read()
    yield (
        b'$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$PhysicalNames\n1\n2 7 "plate"\n$EndPhysicalNames\n'
        b"$Entities\n1 0 1 0\n1 0 0 0 0\n1 0 0 0 1 1 0 1 7 0\n$EndEntities\n"
        b"$Nodes\n1 3 1 9\n2 1 0 3\n1\n2\n9\n0 0 0\n1 0 0\n0 1 0\n$EndNodes\n"
        b"$Elements\n1 1 1 1\n2 1 2 1\n1 1 2 9\n$EndElements\n"
    )


def seeds():
    a, dense = poisson(2, 2), np.arange(6.0).reshape(2, 3)
    spectra = [text for text, _ in test_spectra.LAYOUTS.values() if len(text) < 8000]
    body = b'{"offset": 1, "bytes": 2}'
    requests = [case.values[0] for case in REQUESTS]
    return {
        "mtx": [
            mtx(a),
            mtx(dense),
            mtx(a, symmetry="general"),
            mtx(a, field="pattern"),
            gzip.compress(mtx(a)),
        ],
        "numpy": [npy(dense.astype(t, order=o)) for t in ("<f8", ">i2", "f2", "?") for o in "CF"]
        + [
            npz(sp.csr_matrix(a).asformat(form), packed)
            for form in ("csr", "csc", "coo", "dia", "bsr")
            for packed in (False, True)
        ],
        "gmsh": [*meshes(), *(periodic_sheet(1, 1, "xy", version=v, binary=b) for v, b in FORMATS)],
        "table": [
            "a,b\r\n1,2\r\n3e-4,NaN\r\n",
            '"";"x"\n"r";1,5\n',
            "# note\n1.0D+0 2.0-3.0\n4\n",
            "ncols 2\nnrows 2\nNODATA_value -9\n1\t-9 3\n4\n",
            "NA,\u22125 kg\n1,2\n",
            "1|2\n".encode("utf-16"),
        ],
        "lists": [
            "1 2 3\n\n4,5\n",
            ";;,",
            "#  E (eV)   dos(E) EFermi =  17.850 eV\n1 2\n3 4\n",
            *spectra,
            *(text + "\n" for text in spectra),
        ],
        "request": requests
        + ['{"a": [[1, "NaN"], ["-Infinity", "Infinity"]]}']
        + [
            json.dumps(json.loads(text) | {"sweep": sweep})
            for text in requests
            for sweep in ({"matrix.n": [1, 2]}, [{"name": "a"}])
        ],
        "equation": [
            "laplace(u) + sum(i, g[i]*P[i])/(1 + u^2)",
            "where(x < 1e-3, sin(pi*y)**2, max(x, -y, 3))",
            "advect(u, d_dx(u), t) - diffuse(1 + P[0], u)",
            *json.loads((ROOT / "examples/cahn-hilliard.json").read_text())["equations"].values(),
        ],
        "form": [
            'multipart/form-data; boundary="b"; a=1\n--b\r\nContent-Disposition: form-data; name=kind\r\n\r\n'
            'linear\r\n--b \r\nContent-Disposition: form-data;\r\n name="\\""\r\n\r\n\r\n-\r\n--b--'
        ],
        "frame": [struct.pack("<4I48x", 2, 1, len(body), 4) + body + b"abcd"],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for k, content in enumerate(inputs):
            (folder / f"seed-{k}").write_bytes(content.encode() if isinstance(content, str) else content)
