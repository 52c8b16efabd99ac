import csv
import json

import pandas as pd
import pytest

import models
from mtcom import UserError
from mtcom.report.shops import page as shop_page
from mtcom.taxonomy import load_taxonomy
from mtcom.taxonomy.loading import load_builtin_taxonomy
from testkit.given_answers import make_prediction, predict_with_lexicon, use_predictions
from testkit.payloads import MARKUP

HEADER = ["店名", "用户名", "评论时间", "评分", "评论内容"]
ROWS = [
    ["老店", "甲", "2021-08-31 23:00", "5", "服务员很热情，就是拉肚子十次"],
    ["老店", "乙", "2021-09-01 00:30", "1", "上菜太慢了，电话13812345678"],
    ["老店", "丙", "2021-09-02 12:00", "5", ""],
    ["新店", "丁", "2021-09-03 12:00", "2", "😋服务很差，菜里有虫"],
    ["新店", "戊", "", "4", "没有拉肚子"],
]


def write_table(path, rows, header=HEADER):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def predict(tmp_path):
    """Return a function that writes a page and a workbook for `rows`, or for other `inputs`."""

    def predict_rows(rows=ROWS, inputs=None, predictions=None, taxonomy=None, **options):
        predictions = predictions or predict_with_lexicon(row[-1] for row in rows)
        inputs = inputs or write_table(tmp_path / "reviews.csv", rows)
        outputs = {"out": tmp_path / "shops.xlsx", "page": tmp_path / "shops.html"}
        with use_predictions(predictions, tmp_path / "run", taxonomy):
            return models.predict_file("run", inputs, workspace=tmp_path, **outputs | options)

    return predict_rows


def read_sheet(path, name):
    return pd.read_excel(path, name, engine="openpyxl", dtype=str, keep_default_na=False)


def read_texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def test_owner_finds_urgent_reviews_and_the_reviews_behind_a_term(predict, open_page):
    tab = open_page(predict().page)
    assert read_texts(tab, "#all section h2")[:3] == ["紧急评论", "有什么变化", "各门店"]
    assert read_texts(tab, "#all .urgent li") == [
        "2021-09-03 · 新店 · 2 ★ 虫鼠 😋服务很差，菜里有虫",
        "2021-08-31 · 老店 · 5 ★ 吃后不适 服务员很热情，就是拉肚子十次",
    ]
    assert "没有在人工标签上评测过" in tab.inner_text("#run")
    tab.click("#shops th:has-text('服务')")
    assert read_texts(tab, "#shops tbody a") == ["新店", "老店"]
    tab.click("#shops tbody .chip:has-text('服务 差')")
    assert read_texts(tab, "dialog mark") == ["服务", "虫"]
    tab.click("#close")
    tab.fill("search input", "上菜 慢")
    assert read_texts(tab, "#shops tbody a:visible") == ["老店"]
    tab.press("search input", "Enter")
    tab.wait_for_selector("dialog[open]")
    assert read_texts(tab, "dialog blockquote") == ["上菜太慢了，电话***********"]
    tab.keyboard.press("Escape")
    tab.click("#shops a:has-text('老店')")
    assert read_texts(tab, "h1:visible") == ["老店"]
    assert read_texts(tab, ".months tbody tr:visible")[0] == "2021-09 2 3.00 100% 1 上菜 慢 1"
    assert "13812345678" not in tab.content()


def test_directories_and_overlapping_files_count_each_review_once(predict, tmp_path):
    write_table(tmp_path / "in/08.csv", ROWS[:2])
    write_table(
        tmp_path / "in/more/09.csv", [[*row, "外卖"] for row in ROWS[1:]], [*HEADER, "渠道"]
    )
    for name in (".DS_Store", "~$08.xlsx", "notes.docx"):
        (tmp_path / "in" / name).write_bytes(b"\0")
    for _ in range(2):  # the second call must not read the first one's workbook
        summary = predict(
            inputs=[tmp_path / "in", tmp_path / "in/08.csv"], out=tmp_path / "in/a.xlsx"
        )
        assert (len(summary.files), summary.rows, summary.reviews) == (2, 6, 5)
        assert summary.notes == {"files left out, which are not tables": 1}
    rows = read_sheet(summary.out, "全部评论")
    assert list(rows.columns[:6]) == [*HEADER, "渠道"]
    assert list(rows["重复"]) == [*"否否是否否否"]
    assert list(rows["渠道"]) == ["", "", *["外卖"] * 4]
    assert list(rows["抱怨词语"][1:3]) == ["上菜 慢"] * 2


@pytest.mark.parametrize("language", ["zh", "en"])
def test_workbook_reads_back_as_the_same_reviews(language, predict, tmp_path):
    workbook = predict(language=language, out=tmp_path / "first.xlsx").out
    summary = predict(inputs=[tmp_path / "reviews.csv", workbook])
    assert (summary.rows, summary.reviews, summary.urgent) == (10, 5, 2)


def test_same_day_customers_are_three_reviews(predict, shared):
    summary = predict([["吃完拉肚子"]], [shared / "failing-inputs/same_day_customers.csv"])
    assert (summary.reviews, summary.urgent) == (3, 3)


def test_files_of_one_export_share_a_rating_scale(predict, tmp_path):
    write_table(tmp_path / "in/08.csv", [[*ROWS[0][:3], "50", ROWS[0][4]]])
    write_table(tmp_path / "in/09.csv", [[*ROWS[1][:3], "5", ROWS[1][4]]])
    write_table(tmp_path / "in/10.csv", [[*ROWS[3][:3], "10", ROWS[3][4]]])
    out = predict(inputs=tmp_path / "in", out=tmp_path / "a.jsonl").out
    assert [json.loads(line)["rating"] for line in out.read_bytes().splitlines()] == [5, 0.5, 1]


def test_period_selects_rows_in_chinas_time_zone(predict, tmp_path):
    summary = predict(since="2021-09", until="2021-09-02", out=tmp_path / "a.csv")
    assert (summary.rows, summary.urgent, len(pd.read_csv(summary.out))) == (2, 0, 2)
    assert summary.notes == {"rows left out, outside the period or undated": 3}
    with pytest.raises(UserError, match="from 2021-08-31 to 2021-09-03"):
        predict(since="2022")
    with pytest.raises(UserError, match="--column time=NAME"):
        predict(ROWS[-1:], since="2021")


def test_workspace_taxonomy_changes_the_urgent_phrases(predict, tmp_path):
    (tmp_path / "taxonomy.toml").write_text('[urgent]\npest = ""\n"等太久" = "太慢"', "utf-8")
    urgent = read_sheet(predict().out, "紧急评论")
    assert list(urgent["紧急"]) == ["等太久", "吃后不适"]


def test_user_text_stays_text(predict, open_page):
    text = f"=1+1<!--<script>{MARKUP}有虫"
    predictions = {text: make_prediction(text, {}, [(MARKUP[:25], None, "negative")])}
    rows = [[shop, "甲", "", "1", text] for shop in (MARKUP, "别家")]
    summary = predict(rows, predictions=predictions)
    tab = open_page(summary.page)
    tab.click("#shops .chip")
    assert tab.text_content("dialog blockquote") == tab.text_content(".urgent blockquote") == text
    assert tab.inner_text("dialog h2").startswith(MARKUP)
    assert not tab.locator("img").count()
    assert list(read_sheet(summary.out, 4)["评论内容"]) == [text, text]


@pytest.mark.parametrize("rows", [[], [["好吃"]] * 2])
def test_file_without_shops_or_times_gets_one_view(rows, predict, open_page, tmp_path):
    file = write_table(tmp_path / "texts.csv", rows, ["text"])
    tab = open_page(predict([["好吃"]], [file], language="en").page)
    assert tab.inner_text("dd") == str(len(rows))  # equal rows may be two customers'
    assert not tab.locator(".matrix, .shop, .changes").count()
    assert "--column shop_name=NAME" in tab.inner_text("body > footer")


def test_page_says_what_did_not_fit(predict, open_page, monkeypatch):
    monkeypatch.setattr(shop_page, "MAX_VIEW_ITEMS", 1)
    monkeypatch.setattr(shop_page, "MAX_ENTRY_BYTES", 1)
    tab = open_page(predict(language="en").page)
    assert read_texts(tab, "#shops tbody a") == ["老店"]
    assert "only the 1 largest shops have their own view" in tab.inner_text("#shops")
    tab.click("#all dd button")
    assert "Reviews: 2 · To keep the page small" in tab.inner_text("dialog h2")


@pytest.mark.parametrize("width", [390, 900])
@pytest.mark.parametrize(
    ("name", "language"),
    [("restaurant", "zh"), ("restaurant", "en"), ("asap", "zh"), ("asap", "en")],
)
def test_every_aspect_fits_the_window(name, language, width, predict, open_page):
    taxonomy = load_builtin_taxonomy(name)
    polarities = dict.fromkeys(taxonomy.aspect_ids, "negative")
    predictions = {row[-1]: make_prediction(row[-1], polarities) for row in ROWS}
    tab = open_page(predict(predictions=predictions, taxonomy=taxonomy, language=language).page)
    tab.set_viewport_size({"width": width, "height": 800})
    assert tab.locator("#shops tfoot [data-aspect]:visible").count() == len(taxonomy.aspects)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.evaluate(
        """[...document.querySelectorAll("#all *")].every(
            element => !/auto|scroll/.test(getComputedStyle(element).overflow))"""
    )


def test_english_hotel_taxonomy_without_general_or_lexicon(predict, open_page, tmp_path):
    aspects = '[[aspects]]\nid = "room"\nname = "Rooms"\n[[aspects]]\nid = "staff"'
    (tmp_path / "hotel.toml").write_text(aspects, "utf-8")
    text = "The bathroom was very dirty, with cockroaches. Friendly staff."
    terms = [("bathroom", None, "negative"), ("staff", None, "positive")]
    predictions = {text: make_prediction(text, {"room": "negative", "staff": "positive"}, terms)}
    rows = [["Harbour Inn", "Ann", "2021-09-01", "2", text]]
    summary = predict(
        rows, predictions=predictions, taxonomy=load_taxonomy(tmp_path / "hotel.toml")
    )
    tab = open_page(summary.page)
    assert (tab.inner_text("h1"), summary.urgent) == ("What customers say: Harbour Inn", 1)
    assert read_texts(tab, ".aspect h3") == ["Rooms", "staff"]
    assert read_texts(tab, ".aspect .chip") == ["bathroom dirty 1", "staff friendly 1"]
