import openpyxl
import pytest

from testkit.files import import_file
from tests.mtcom.readers.reading import count_notes, read_field, read_reviews


def write_workbook(path, rows_by_sheet, merged_ranges=()):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    workbook.save(path)
    return path


def test_merged_shop_cell_applies_to_all_its_rows(fixtures):
    shops = read_field(fixtures / "merged_shop_cell.xlsx", "shop_name")
    assert shops == ["青石面馆"] * 3 + ["白桥饺子"] * 2


def test_merged_text_and_header_cells_add_no_review(tmp_path):
    rows = [["评分", "评论", "备注"], [None, None, "x"], [5, "好吃", "a"], [None, None, "b"]]
    path = write_workbook(tmp_path / "a.xlsx", {"a": rows}, ["A1:A2", "B1:B2", "A3:A4", "B3:B4"])
    assert read_field(path, "text") == ["好吃"]


def test_hidden_sheet_is_skipped_and_reported(fixtures):
    rows, report = read_reviews(fixtures / "hidden_sheet.xlsx")
    assert (len(rows), report.notes) == (2, {"hidden sheet skipped: 草稿": 1})


def test_sheet_names_are_shops(fixtures, workspace):
    path = fixtures / "sheet_per_shop.xlsx"
    assert read_field(path, "shop_name") == ["江边店"] * 2 + ["山脚店"] * 2
    assert import_file(workspace, path).new == 4


@pytest.mark.parametrize(
    "names", [["Sheet1", "Sheet2"], ["2021年8月", "九月"], ["好评", "差评"], ["甲"]]
)
def test_generic_sheet_names_are_not_shops(tmp_path, names):
    path = write_workbook(tmp_path / "a.xlsx", {name: [["评论"], ["好吃"]] for name in names})
    assert read_field(path, "shop_name") == [None] * len(names)


def test_ids_above_2_53_do_not_merge_reviews(tmp_path, workspace):
    rows = [["评论ID", "评论"], [2**60 + 1, "好吃"], [2**60 + 2, "好吃"], [7, "难吃"]]
    path = write_workbook(tmp_path / "a.xlsx", {"a": rows})
    assert count_notes(read_reviews(path)[1], "rounded") == 2
    assert import_file(workspace, path).new == 3


def test_far_formatted_empty_cell_is_not_a_stray_cell(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["评论"])
    workbook.active.append(["好吃"])
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.save(tmp_path / "a.xlsx")
    assert read_field(tmp_path / "a.xlsx", "text") == ["好吃"]
