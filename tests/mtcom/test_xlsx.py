import csv
import io
import shutil
import subprocess
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from mtcom.xlsx import Column, open_workbook

TEXTS = ["=1+1", "007", "1234567890123456789", "3/4", " <b>&amp;😋\n好 ", "_x0041_"]


def write_workbook(columns, rows):
    file = io.BytesIO()
    with open_workbook(file, ["空 & <1>", "数据"]) as workbook:
        workbook.write_sheet("数据", columns, rows)
        workbook.write_sheet("空 & <1>", columns, [])
    return io.BytesIO(file.getvalue())


@given(st.lists(st.text("_x0041<&\r\n\t\x00\x1b\uffff 好😋", min_size=1), min_size=1, max_size=30))
def test_strings_round_trip(cells):
    file = write_workbook([Column("a")] * len(cells), [cells])
    sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_index(1, load_merged_cells=False)
    assert sheet.to_python()[1] == cells


def test_cell_types_filter_and_length_limit():
    columns = [Column("day", style="date"), *[Column("other")] * 26]
    file = write_workbook(columns, [[date(2021, 9, 1), None, 4.5, "=1+1", "😋" * 20_000]])
    sheet = openpyxl.load_workbook(file)["数据"]
    day, *cells = (cell.value for cell in sheet[2][:5])
    assert day == datetime.fromisoformat("2021-09-01")
    assert cells == [None, 4.5, "=1+1", "😋" * 16_383 + "…"]
    assert (sheet["D2"].data_type, sheet.auto_filter.ref) == ("s", "A1:AA2")


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_text_as_written(tmp_path):
    file = write_workbook([Column("text")] * len(TEXTS), [TEXTS])
    (tmp_path / "a.xlsx").write_bytes(file.getvalue())
    export_filter = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,2"
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    subprocess.run([*command, "--convert-to", export_filter, "a.xlsx"], cwd=tmp_path, check=True)
    with next(tmp_path.glob("*.csv")).open(encoding="utf-8", newline="") as exported:
        assert list(csv.reader(exported))[1] == TEXTS
