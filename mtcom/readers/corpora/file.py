"""A corpus file that is being read, with the state that its reader needs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched, repeat
from pathlib import Path

from mtcom.errors import UserError
from mtcom.readers.cells import InvalidCellError
from mtcom.readers.labels.annotations import Annotation, AnnotationConverter
from mtcom.readers.labels.aspects import AspectResolver
from mtcom.readers.labels.values import parse_source
from mtcom.readers.text import iter_numbered_lines, read_prefix
from mtcom.records import Review, Source

_PREFIX_LENGTH, _MAX_FIRST_LINES = 100_000, 1000


class CorpusFile:
    """`mtcom export` lists the sources of a line-based file's samples in `<file name>.sources`."""

    def __init__(self, path: Path, encoding: str, aspects: AspectResolver, notes: Counter[str]):
        self.path, self.encoding, self.aspects, self.notes = path, encoding, aspects, notes
        self.converter = AnnotationConverter(aspects, notes)
        self._sources_path = path.with_name(f"{path.name}.sources")
        self.has_sources = self._sources_path.is_file()

    def read_first_lines(self) -> list[str]:
        """Return the first non-blank lines, stripped. Only the first of them may be truncated."""
        prefix = read_prefix(self.path, _PREFIX_LENGTH, self.encoding)
        lines = list(filter(None, map(str.strip, prefix.split("\n"))))
        return lines[: min(_MAX_FIRST_LINES, max(1, len(lines) - (len(prefix) == _PREFIX_LENGTH)))]

    def iter_lines(self) -> Iterator[tuple[int, str]]:
        return iter_numbered_lines(self.path, self.encoding)

    def iter_samples(self, line_count: int) -> Iterator[tuple[str, list[str], Source]]:
        """Yield the location, the non-blank lines and the source of each sample of `line_count`."""
        sources = self._iter_sources()
        mismatch = UserError(
            f"{self._sources_path} must have one line for each sample of {self.path.name}. "
            "Export both again."
        )
        for lines in batched(self.iter_lines(), line_count):
            if (source := next(sources, None)) is None:
                raise mismatch
            yield f"{self.path}, line {lines[0][0]}", [line for _, line in lines], source
        if self.has_sources and next(sources, None):
            raise mismatch

    def build_review(
        self, text: str, annotations: Sequence[Annotation], spans_complete: bool = True
    ) -> Review:
        return Review(
            text=text,
            labels=self.converter.build_labels(annotations),
            spans=self.converter.build_spans(text, annotations),
            spans_complete=spans_complete,
        )

    def _iter_sources(self) -> Iterator[Source]:
        if not self.has_sources:
            yield from repeat("corpus")
        for line_number, line in iter_numbered_lines(self._sources_path, "utf-8"):
            try:
                yield parse_source(line)
            except InvalidCellError as error:
                raise UserError(
                    f"{self._sources_path}, line {line_number}: found {line[:40]!r}, "
                    f"expected {error}."
                ) from error


def partition_by_unique_key[Key: Hashable, Value](
    items: Iterable[tuple[Key, Value]],
) -> list[dict[Key, Value]]:
    """Partition `items` into the fewest dicts: the nth occurrence of a key goes into the nth."""
    partitions: list[dict[Key, Value]] = []
    key_counts: Counter[Key] = Counter()
    for key, value in items:
        if key_counts[key] == len(partitions):
            partitions.append({})
        partitions[key_counts[key]][key] = value
        key_counts[key] += 1
    return partitions
