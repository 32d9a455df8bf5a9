"""Draws the README's chart from the tables that the benchmarks printed."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

# The label and the peer; then the table's first heading, the row's first cells, and the two columns.
BARS = [
    ("CG iteration, banded, 2M rows", "cuSPARSE", "System", ["banded-2M"], 2, 4),
    ("CG iteration, 3D Poisson, 8M rows", "cuSPARSE", "System", ["poisson3d-200"], 2, 4),
    ("CG iteration, finite elements, 2M rows", "cuSPARSE", "System", ["fem2d-2M"], 2, 4),
    ("Gray-Scott step, 1024²", "JAX", "Model", ["Gray-Scott", "1024²"], 5, 7),
    ("Eight plant species, 4096²", "JAX", "Model", ["plants-8", "4096²"], 5, 7),
    ("Gray-Scott step, 256³", "JAX", "Gray-Scott", ["256³"], 3, 4),
    ("Neighbour averaging, 2M nodes", "cuSPARSE", "Mesh", ["mesh(1416)"], 1, 3),
    ("Eliashberg Z-χ iteration, 2000²", "JAX", "N × M", ["2000 × 2000"], 1, 2),
    ("Largest magnitude, 1 GiB", "CUB", "Array", ["2²⁷"], 1, 2),
]


def row_of(tables, heading, first):
    for table in tables:
        rows = [
            [cell.strip() for cell in line.strip("|").split("|")]
            for line in table.splitlines()
            if line[:1] == "|"
        ]
        for cells in rows if rows and rows[0][0] == heading else ():
            if cells[: len(first)] == first:
                return cells
    raise SystemExit(f"there is no row {first} under {heading}")


def main(source, picture):
    tables = Path(source).read_text().split("\n\n")
    rows = [row_of(tables, heading, first) for _, _, heading, first, _, _ in BARS]
    gains = [
        float(cells[theirs]) / float(cells[ours])
        for cells, (*_, theirs, ours) in zip(rows, BARS, strict=True)
    ]
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    bars = axes.barh(
        [label for label, *_ in BARS],
        gains,
        0.62,
        color=["#5146c4" if gain >= 2 else "#a9a5cf" for gain in gains],
    )
    axes.bar_label(
        bars, [f"{gain:.2g}× {peer}" for gain, (_, peer, *_) in zip(gains, BARS, strict=True)], padding=5
    )
    axes.axvline(1, color="#888", linewidth=0.8, zorder=0)
    axes.set(xlim=(0, 1.25 * max(gains)), xlabel="Times as fast as the peer on the same GPU, in float64")
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
