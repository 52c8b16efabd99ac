"""Read a file without a store, and summarize the result for assertions."""

from mtcom.readers.files import read_file
from mtcom.readers.options import ReadOptions
from mtcom.readers.sheet import ReadReport


def read_reviews(path, **options):
    """Return the rows of `path` as dicts, and the report."""
    report = ReadReport()
    tables = read_file(path, ReadOptions(**options), report)
    return [row for table in tables for row in table.to_pylist()], report


def read_field(path, name, **options):
    return [row.get(name) for row in read_reviews(path, **options)[0]]


def get_polarities(row):
    return {label["aspect"]: label["polarity"] for label in row["labels"]}


def get_terms(row):
    return [(row["text"][span["start"] : span["end"]], span["polarity"]) for span in row["spans"]]


def count_notes(report, keyword):
    return sum(count for note, count in report.notes.items() if keyword in note)
