import csv

from hypothesis import given
from hypothesis import strategies as st

from mtcom.spreadsheet import unescape_cell, write_csv


@given(st.lists(st.text("'=\t 01-好", max_size=5), min_size=30))
def test_unescape_cell_inverts_write_csv(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_csv(path, [cells])
    with path.open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.reader(file)
    assert not any(cell.lstrip().startswith(("=", "-")) for cell in row)
    assert list(map(unescape_cell, row)) == cells
