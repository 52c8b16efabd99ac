"""Other taxonomies work from import to the page by shop."""

import json
import random
from xml.etree import ElementTree

import pytest

import annotation
import models
import mtcom
from mtcom.taxonomy import load_builtin_taxonomy
from testkit.exports import (
    get_labels_by_aspect,
    make_annotation,
    make_choice_result,
    make_task,
    rebuild_rows,
    write_export,
)
from testkit.files import write_file
from testkit.stores import make_text, read_rows
from testkit.training import train_tiny_model

HOTEL_TOML = """
domain = "hotel"
aspects = [
    { id = "room", name = "Room", description = "Size, bed and furniture" },
    { id = "staff", name = "Staff" },
    { id = "breakfast", name = "Breakfast" },
]
"""
OPINIONS = {"positive": "was lovely", "neutral": "was so-so", "negative": "was awful"}
CODES = {"1": "positive", "0": "neutral", "-1": "negative", "-2": "not_mentioned"}
REVIEW_COUNT = 80


def write_hotel_reviews(path):
    """Write a table with one column per aspect. Return the polarities by review id."""
    generator, expected = random.Random(0), {}
    rows = [["id", "shop_name", "rating", "text", "Room", "staff", "Breakfast"]]
    for index in range(REVIEW_COUNT):
        polarities = {
            aspect: generator.choice([*OPINIONS, "not_mentioned"])
            for aspect in ("room", "staff", "breakfast")
        }
        clauses = [
            f"The {aspect} {OPINIONS[polarity]}."
            for aspect, polarity in polarities.items()
            if polarity in OPINIONS
        ]
        clauses += ("".join(generator.choices("abcdefghijklmnop", k=8)) for _ in range(8))
        shop = f"Hotel {'AB'[index % 2]}"
        rows.append([f"r{index}", shop, 1 + index % 5, " ".join(clauses), *polarities.values()])
        expected[f"r{index}"] = polarities
    write_file(path, rows)
    return expected


def write_asap_reviews(path):
    """Write a table with ASAP's header. Return the polarities by review id."""
    generator, expected = random.Random(0), {}
    aspects = load_builtin_taxonomy("asap").aspect_ids
    headers = ["#".join(map(str.capitalize, aspect.split("_", 1))) for aspect in aspects]
    rows = [["id", "review", "star", *headers]]
    for index in range(REVIEW_COUNT):
        codes = generator.choices(list(CODES), k=len(aspects))
        rows.append([f"r{index}", make_text(index), 1 + index % 5, *codes])
        expected[f"r{index}"] = dict(zip(aspects, map(CODES.get, codes), strict=True))
    write_file(path, rows)
    return expected


@pytest.mark.parametrize("domain", ["hotel", "restaurant"])
def test_taxonomy_is_used_from_import_to_page(workspace, tmp_path, domain):
    root, table_path = workspace.root, tmp_path / "reviews.csv"
    if domain == "hotel":
        write_file(workspace.taxonomy, HOTEL_TOML)
        expected, names = write_hotel_reviews(table_path), ["Room", "Staff", "Breakfast"]
    else:
        mtcom.export_taxonomy(workspace.taxonomy, taxonomy="asap")
        expected = write_asap_reviews(table_path)
        names = [aspect.name for aspect in load_builtin_taxonomy("asap").aspects]
    aspects = list(expected["r0"])

    mtcom.import_files([table_path], workspace=root)
    directory = mtcom.build_dataset(min_photos=0, workspace=root).folder
    assert {
        review_id: {label["aspect"]: label["polarity"] for label in row["labels"]}
        for review_id, row in read_rows(directory).items()
    } == expected
    card = (directory / "README.md").read_text(encoding="utf-8")
    assert f"{REVIEW_COUNT} {domain} reviews" in card
    if domain == "hotel":
        assert not [
            word for word in ("restaurant", "diner", "dish", "口味") if word in card.lower()
        ]

    assert annotation.push(count=10, out=tmp_path / "tasks", workspace=root).pushed == 10
    (config_path,) = (tmp_path / "tasks").glob("*.xml")
    choices = ElementTree.parse(config_path).iter("Choices")
    assert [element.get("name") for element in choices][: len(aspects)] == aspects
    task = json.loads((tmp_path / "tasks/tasks.json").read_bytes())[0]
    answer = make_annotation(1, make_choice_result(aspects[-1], "1"))
    annotation.export(write_export(root, make_task(0, answer, data=task["data"])), workspace=root)
    labels = get_labels_by_aspect(rebuild_rows(root)[task["data"]["review_id"]])
    assert labels[aspects[-1]] == (1, "negative", "human")

    run = train_tiny_model(root, None, "aesal").run
    out, page_path = tmp_path / "predictions.jsonl", tmp_path / "shops.html"
    models.predict_file(run, table_path, out, page=page_path, workspace=root)
    predictions = list(map(json.loads, out.read_bytes().splitlines()))
    assert len(predictions) == REVIEW_COUNT
    assert [label["aspect"] for label in predictions[0]["labels"]] == aspects

    report_path = tmp_path / "report.html"
    mtcom.write_report(out=report_path, workspace=root)
    report, page = (path.read_text(encoding="utf-8") for path in (report_path, page_path))
    for aspect, name in zip(aspects, names, strict=True):
        assert aspect in report or name in report
        assert aspect in page or name in page
    assert "tastes" not in page or domain == "restaurant"
