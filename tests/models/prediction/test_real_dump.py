"""Compare the page and the workbook of a real dump, split into overlapping files, with pandas."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import models
from mtcom.report.shops.changes import ChangeDetector, select_significant
from mtcom.report.shops.periods import Period, plan_comparison
from mtcom.taxonomy import load_taxonomy
from testkit.given_answers import predict_with_lexicon, use_predictions

ASPECTS = load_taxonomy().aspect_ids
READ_ROWS = """selector => [...document.querySelectorAll(selector)].map(row => ({
    shop: row.closest(".shop")?.querySelector("h1").textContent,
    cells: [...row.cells].map(cell => cell.textContent.trim().replaceAll(",", "")),
}))"""
READ_TERMS = """selector => [...document.querySelectorAll(selector)].map(chip => [
    chip.closest(".shop")?.querySelector("h1").textContent,
    chip.closest("tr")?.cells[0].textContent,
    chip.closest("[data-polarity]").dataset.polarity, chip.dataset.term, chip.lastChild.textContent,
])"""


@pytest.fixture(scope="module")
def dump(shared):
    path = shared / "meituan/dumps/wuhan-hotpot.xlsx"
    return pd.read_excel(path, engine="calamine", dtype=str).fillna("")


@pytest.fixture(scope="module")
def predictions(dump):
    texts = dump["评论用户内容"]
    return predict_with_lexicon([*texts, *texts.str.replace(r"\r*\n|\r", "\n", regex=True)])


@pytest.fixture(scope="module")
def reviews(dump, predictions):
    """The distinct reviews, with each aspect's polarity or NaN."""
    rows = dump.drop_duplicates(["评论店铺", "评论时间", "评论用户星级", "评论用户内容"])
    times = pd.to_datetime(rows["评论时间"].astype(int), unit="ms") + pd.Timedelta(hours=8)
    reviews = pd.DataFrame(
        {
            "shop": rows["评论店铺"],
            "text": rows["评论用户内容"],
            "rating": (rows["评论用户星级"].astype(int) / 10).replace(0, np.nan),
            "time": times,
            "month": times.dt.strftime("%Y-%m"),
        }
    )
    labels = [[label.polarity for label in predictions[text].labels] for text in reviews.text]
    return reviews.join(pd.DataFrame(labels, rows.index, ASPECTS).replace("not_mentioned", None))


@pytest.fixture(scope="module")
def summary(dump, predictions, tmp_path_factory):
    """The result for June to September 2021, from one file per quarter and an overlapping one."""
    root = tmp_path_factory.mktemp("dump")
    (root / "reviews").mkdir()
    quarters = pd.to_datetime(dump["评论时间"].astype(int), unit="ms").dt.to_period("Q")
    for quarter, rows in dump.groupby(quarters):
        rows.to_csv(root / f"reviews/{quarter}.csv", index=False)
    dump[quarters >= "2021Q2"].to_csv(root / "recent.csv", index=False)
    inputs = [root / "reviews", root / "recent.csv"]
    with use_predictions(predictions, root / "run"):
        return models.predict_file(
            "run", inputs, root / "a.xlsx", page=root / "a.html", since="2021-06", language="en"
        )


@pytest.fixture(scope="module")
def sheets(summary):
    return pd.read_excel(summary.out, None, engine="calamine", dtype={"Shop key": str})


@pytest.fixture(scope="module")
def selected(reviews):
    return reviews[reviews.month >= "2021-06"]


def format_cells(rows):
    """Return a table row's review count, rating and aspect cells."""
    cells = [str(len(rows)), f"{rows.rating.mean():.2f}"]
    for aspect in ASPECTS:
        total, complaints = rows[aspect].count(), (rows[aspect] == "negative").sum()
        cells.append(f"{100 * complaints / total:.0f}% {total}" if total else "")
    return cells


def test_tables_match_pandas(summary, selected, open_page):
    tab = open_page(summary.page)

    def read_rows(selector):
        return {
            (row.get("shop"), row["cells"][0]): [*row["cells"][1:3], *row["cells"][4:10]]
            for row in tab.evaluate(READ_ROWS, selector)
        }

    shops = read_rows("#shops tr:has(td)")
    assert shops[None, "4871666"][:2] == ["82", "4.07"]
    assert shops.pop((None, "All shops")) == format_cells(selected)
    assert shops == {(None, shop): format_cells(rows) for shop, rows in selected.groupby("shop")}
    expected = {key: format_cells(rows) for key, rows in selected.groupby(["shop", "month"])}
    expected |= {(None, month): format_cells(rows) for month, rows in selected.groupby("month")}
    assert read_rows(".months tbody tr") == expected
    assert tab.locator("#all dd").all_inner_texts()[:3] == [
        str(selected.shop.nunique()),
        f"{len(selected):,}",
        f"{selected.rating.mean():.2f}",
    ]
    assert f"ratings: {(selected.text.str.strip() == '').sum():,}." in tab.inner_text("footer")


@pytest.mark.parametrize("aspect", ["service", "tastes"])
def test_aspect_counts_and_charts_match_pandas(aspect, summary, selected, open_page):
    tab = open_page(summary.page)
    section = f".aspect[data-aspect={aspect}]"
    actual = {
        (row.get("shop"), row["cells"][0]): row["cells"][1:]
        for row in tab.evaluate(READ_ROWS, f"{section} tr")
    }
    assert actual == {
        (shop, polarity): [str(matches.sum()), f"{matches.sum() / rows[aspect].count():.1%}"]
        for shop, rows in [(None, selected), *selected.groupby("shop")]
        for polarity in ("negative", "neutral", "positive")
        if rows[aspect].count() and (matches := rows[aspect] == polarity) is not None
    }
    rates = selected[aspect].dropna().eq("negative").groupby(selected.month).mean()
    assert tab.locator(f"#all {section} title").all_text_contents() == [
        f"{month}: {rate:.0%}" for month, rate in rates.items()
    ]


def test_changes_match_scipy(summary, reviews, sheets):
    compared = reviews[reviews.month >= "2021-02"]
    measures = {aspect: compared[aspect].dropna().eq("negative") for aspect in ASPECTS}
    measures["Ratings of 3 stars or fewer"] = compared.rating.dropna().le(3)
    tests = []
    for name, complaints in measures.items():
        for shop, values in complaints.groupby(compared.shop):
            counts = values.groupby(compared.month >= "2021-06").agg(["sum", "size"])
            if len(counts) == 2 and counts["size"].min() >= 5:
                p_value = fisher_exact([counts["sum"], counts["size"] - counts["sum"]]).pvalue
                tests.append((p_value, shop, name, *counts.to_numpy().ravel()))
    tests.sort()
    is_significant = np.cumprod(
        [test[0] * (len(tests) - rank) <= 0.05 for rank, test in enumerate(tests)]
    )
    actual = sheets["Changes"].iloc[:, [0, 2, 5, 6, 9, 10]].itertuples(index=False, name=None)
    assert set(actual) == {test[1:] for test in tests[: is_significant.sum()]}
    assert f"all {len(tests)} comparisons" in summary.page.read_text("utf-8")
    assert summary.changes == is_significant.sum() > 0


def test_shuffled_dates_flag_almost_nothing(reviews):
    rows = reviews[reviews.month >= "2021-06"]
    days, random = rows.time.dt.date.to_numpy(), np.random.default_rng(0)
    opinions = [row.dropna().to_dict() for _, row in rows[list(ASPECTS)].iterrows()]
    flagged_count = 0
    for _ in range(100):
        detector = ChangeDetector(plan_comparison(Period(days.min(), days.max()), None))
        for review in zip(rows.shop, random.permutation(days), rows.rating, opinions, strict=True):
            detector.add_review(*review)
        flagged_count += bool(select_significant(detector.list_candidates()))
    print(f"{flagged_count} of 100 shuffles flag anything")
    assert flagged_count <= 5


def test_pivot_of_all_reviews_gives_the_summaries_and_terms(
    summary, sheets, dump, selected, open_page
):
    rows = sheets["All reviews"]
    assert list(rows.columns[: dump.shape[1]]) == list(dump.columns)
    assert len(rows) == summary.rows > 2 * len(selected)
    rows = rows[rows.Repeat == "no"]
    assert len(rows) == len(selected) == summary.reviews
    for name, keys in (("Shops", ["Shop key"]), ("Months", ["Shop key", "Month"])):
        pivot = rows.groupby(keys).agg(
            reviews=("Repeat", "size"),
            rating=("Rating out of 5", "mean"),
            urgent=("Urgent", "count"),
            complaints=("service (predicted)", lambda labels: (labels == "negative").sum()),
        )
        sheet = sheets[name].set_index(keys).loc[pivot.index]
        np.testing.assert_allclose(
            pivot, sheet[["Reviews", "Mean rating", "Urgent", "service: complaints"]]
        )
    assert len(sheets["Urgent reviews"]) == rows.Urgent.count() == summary.urgent
    assert sheets["Urgent reviews"]["Day in China"].is_monotonic_decreasing

    tab = open_page(summary.page)
    urgent_counts = {
        row["cells"][0]: row["cells"][3] for row in tab.evaluate(READ_ROWS, "#shops tbody tr")
    }
    assert urgent_counts == {
        shop: str(count or "") for shop, count in rows.groupby("Shop key").Urgent.count().items()
    }
    columns = {"negative": "Complaint terms", "positive": "Praise terms"}
    terms = {
        polarity: rows.assign(term=rows[name].str.split("; ")).explode("term")
        for polarity, name in columns.items()
    }
    chips = tab.evaluate(READ_TERMS, ".matrix .chip")
    assert len(chips) > 100
    for shop, heading, polarity, term, count in chips:
        matches = terms[polarity][terms[polarity].term == term]
        for key in filter(None, (shop, heading != "All shops" and heading)):
            matches = matches[(matches["Shop key"] == key) | (matches.Month == key)]
        assert f"{len(matches):,}" == count


def test_search_finds_every_shop(summary, selected, open_page):
    tab = open_page(summary.page)
    for query, shop_count in (("拉肚子", 4), ("虫", None)):
        tab.fill("search input", query)
        expected = set(selected.shop[selected.text.str.contains(query)])
        assert set(tab.locator("#shops tbody a:visible").all_inner_texts()) == expected != set()
        assert shop_count in (None, len(expected))


def test_every_count_opens_that_many_reviews(summary, open_page):
    results = open_page(summary.page).evaluate(
        """() => [...document.querySelectorAll("#views button:not(#matches)")].map(button => {
            const filter = readFilter(button);
            const reviews = loadReviews().filter(review => matchesFilter(review, filter));
            return [button.textContent, reviews.length];
        })"""
    )
    counts = [(text, count) for text, count in results if not text.endswith("%")]
    assert len(counts) > 1000
    for text, count in counts:
        assert re.search(r"[\d,]+$", text)[0] == f"{count:,}"
