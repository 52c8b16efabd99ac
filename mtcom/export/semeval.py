"""SemEval 2014's XML. Extra attributes, which other parsers ignore, hold what it lacks."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from mtcom.export.context import ExportContext, Row

_INVALID_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_semeval(path: Path, rows: Iterable[Row], context: ExportContext) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<sentences>\n')
        # A space keeps the offsets valid.
        file.writelines(_INVALID_IN_XML.sub(" ", _format_sentence(row, context)) for row in rows)
        file.write("</sentences>\n")


def _format_sentence(row: Row, context: ExportContext) -> str:
    terms, categories, unmentioned = [], [], []
    for span in context.select_mentioned(row["spans"]):
        context.spans[span["source"]] += 1
        attributes = _format_attributes(
            ("term", row["text"][span["start"] : span["end"]]),
            ("polarity", span["polarity"]),
            ("from", span["start"]),
            ("to", span["end"]),
            ("category", span["aspect"]),
            ("source", span["source"]),
        )
        terms.append(f"      <aspectTerm{attributes}/>\n")
    for label in row["labels"]:
        context.labels[label["source"]] += 1
        attributes = _format_attributes(
            ("category", label["aspect"]),
            ("polarity", label["polarity"]),
            ("stars", label["stars"]),
            ("source", label["source"]),
        )
        if label["polarity"] == "not_mentioned":
            unmentioned.append(f"      <absentCategory{attributes}/>\n")
        else:
            categories.append(f"      <aspectCategory{attributes}/>\n")
    children = "".join(
        f"    <{tag}>\n{''.join(elements)}    </{tag}>\n"
        for tag, elements in (
            ("aspectTerms", terms),
            ("aspectCategories", categories),
            ("absentCategories", unmentioned),
        )
        if elements
    )
    return (
        f"  <sentence id={quoteattr(row['review_id'])} "
        f'spans_complete="{str(bool(row["spans_complete"])).lower()}">\n'
        f"    <text>{escape(row['text'], {chr(13): '&#13;'})}</text>\n{children}  </sentence>\n"
    )


@lru_cache(maxsize=4096)
def _format_attributes(*attributes: tuple[str, str | int | None]) -> str:
    return "".join(
        f" {name}={quoteattr(str(value))}" for name, value in attributes if value is not None
    )
