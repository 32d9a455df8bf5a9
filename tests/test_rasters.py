"""ESRI ASCII grids."""

import numpy as np
import pytest

from grids import Run, failure

HEADER = "ncols 3\nnrows 2\nxllcorner 10.5\nyllcorner -3\ncellsize 30\n"
ROWS = "1 2.5 3\n4 5 -6\n"
GRIDS = {
    "a line for each row": HEADER + ROWS,
    "one line": HEADER + ROWS.replace("\n", " "),
    "wrapped evenly": HEADER + "1 2.5\n3 4\n5 -6\n",
    "each row wrapped": HEADER + " 1 2.5\n 3\n 4 5\n -6\n",
    "a line for each value": HEADER + ROWS.replace(" ", "\n"),
    "Windows, in capitals": "\ufeff" + (HEADER.upper() + "NODATA_VALUE\t-1\n" + ROWS).replace("\n", " \r\n"),
    "decimal commas": (HEADER + "NODATA_value -3,4e+38\n" + ROWS).replace(".", ","),
    "from a spreadsheet": "Survey 7\n" + (HEADER + ROWS).replace(" ", ";"),
    "centres and two spacings": "nrows 2\nncols 3\nxllcenter 0\nyllcenter 0\ndx 1\ndy 2\n" + ROWS,
}


@pytest.mark.parametrize("name", GRIDS)
def test_the_header_gives_the_shape(daemon, name):
    initial = {"u": daemon.upload(GRIDS[name].encode())}
    run = Run(daemon, shape=[2, 3], t_end=1, equations={"u": 0}, initial=initial)
    assert run["u"].tolist() == [[1, 2.5, 3], [4, 5, -6]]


@pytest.mark.parametrize(
    ("stated", "value", "is_missing"),
    [
        ("", "-9999", True),
        ("NODATA_value -1\n", "-9999", False),
        ("NODATA_value 0\n", "0.0", True),
        ("NODATA_value nan\n", "nan", True),
        ("NODATA_value -3.4028234663852886e+38\n", "-3.402823e+38", True),
    ],
)
def test_missing_values(daemon, stated, value, is_missing):
    grid = daemon.upload((HEADER + stated + ROWS.replace("2.5", value)).encode())
    least = Run(daemon, "reduce", array=grid, ops="min", axis=1)["min"]
    np.testing.assert_array_equal(least, [np.nan if is_missing else float(value), -6])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            HEADER + "1 2 3\n",
            "has 3 values, and its nrows of 2 and ncols of 3 call for 6; is the file truncated",
        ),
        (HEADER + "1 2 3\n4 5", "has 5 values"),
        (HEADER, "has 0 values"),
        (HEADER + ROWS + "7 8 9\n", "has 9 values"),
        (HEADER + "NA NA NA\n" + ROWS, 'line 6: column 1 is "NA"'),
        (HEADER.replace("nrows 2\n", "") + ROWS, "needs nrows"),
        (HEADER.replace("3", "three", 1) + ROWS, 'line 1: ncols is "three"'),
        ("ncols 2000000000\nnrows 2000000000\n1\n", "has 1 values"),
    ],
)
def test_a_grid_that_contradicts_its_header_is_refused(daemon, text, words):
    assert words in failure(daemon, "reduce", array=daemon.upload(text.encode()), ops="sum")["detail"]
