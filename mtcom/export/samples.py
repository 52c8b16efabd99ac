"""The formats with a fixed number of lines per sample: `$T$` files and Multi-ZOL's layout.

Neither has a field for a label's source, so `<file>.sources` lists one source per sample.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtcom.export.context import ExportContext, Row
from mtcom.records import POLARITIES

_PLACEHOLDER = "$T$"
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # those of `str.splitlines`
_STARS_BY_POLARITY = {"negative": 2, "neutral": 3, "positive": 4}

_Sample = tuple[Sequence[str], str]  # its lines, and its source


def write_targets(path: Path, rows: Iterable[Row], context: ExportContext) -> None:
    """Write three lines per span: the text with `$T$` for the term, the term, and -1, 0 or 1."""
    _write_samples(path, _iter_target_samples(rows, context))


def write_multizol(path: Path, rows: Iterable[Row], context: ExportContext) -> None:
    """Write four lines per label: the segmented text, the photos, the aspect and a score."""
    _write_samples(path, _iter_multizol_samples(rows, context))


def _write_samples(path: Path, samples: Iterable[_Sample]) -> None:
    with (
        path.open("w", encoding="utf-8", newline="\n") as file,
        Path(f"{path}.sources").open("w", encoding="utf-8", newline="\n") as source_file,
    ):
        for lines, source in samples:
            file.write("\n".join(lines) + "\n")
            source_file.write(f"{source}\n")


def _iter_target_samples(rows: Iterable[Row], context: ExportContext) -> Iterator[_Sample]:
    for row in rows:
        context.skipped["labels (the format has only terms)"] += len(row["labels"])
        text = _LINE_BREAK.sub(" ", row["text"])
        for span in context.select_mentioned(row["spans"]):
            prefix, suffix = text[: span["start"]], text[span["end"] :]
            term, sentence = text[span["start"] : span["end"]], prefix + _PLACEHOLDER + suffix
            is_unambiguous = sentence.find(_PLACEHOLDER) == sentence.rfind(_PLACEHOLDER)
            if is_unambiguous and term.strip():
                context.spans[span["source"]] += 1
                yield (sentence, term, str(POLARITIES.index(span["polarity"]) - 1)), span["source"]
            else:
                context.skipped[f"spans that are blank, or whose text contains {_PLACEHOLDER}"] += 1


def _iter_multizol_samples(rows: Iterable[Row], context: ExportContext) -> Iterator[_Sample]:
    from mtcom.segmentation import segment_words  # jieba is slow to import

    names = {aspect.id: " ".join(aspect.name.split()) for aspect in context.taxonomy.aspects}
    for row in rows:
        context.skipped["spans (the format has no terms)"] += len(row["spans"])
        labels, text = list(context.select_mentioned(row["labels"])), row["text"]
        if not labels or not text.strip():
            context.skipped["reviews with no label or no text"] += 1
            continue
        segmented = " ".join(
            " ".join(text[start:end] for start, end in segment_words(text)).split()
        )
        photos = repr(context.write_photos(row))
        for label in labels:
            context.labels[label["source"]] += 1
            stars = label["stars"] or _STARS_BY_POLARITY[label["polarity"]]
            aspect = names.get(label["aspect"]) or str(label["aspect"])
            yield (segmented, photos, aspect, f"{2 * stars:.1f}"), label["source"]
