"""The options that control how an input file is read."""

import codecs
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mtcom.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """`columns` maps a field, and `label_columns` an aspect, to a column name or 1-based index.

    An empty column name omits the field or aspect. `rating_scale` is the maximum rating, and
    `encoding` a Python codec name; None infers them. `taxonomy_path` is None for the built-in
    taxonomy, which a corpus's own may replace if `may_adopt_taxonomy`. Without `with_labels`, no
    label or sub-score is parsed.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    label_columns: Mapping[str, str] = field(default_factory=dict)
    rating_scale: float | None = None
    encoding: str | None = None
    taxonomy_path: Path | None = None
    may_adopt_taxonomy: bool = False
    with_labels: bool = True

    def __post_init__(self) -> None:
        if self.rating_scale is not None and not 1 <= self.rating_scale < math.inf:
            raise UserError(
                "--rating-scale is the highest possible rating, such as 5, 10 or 50; "
                f"got {self.rating_scale}."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")  # rejects binary codecs such as base64
        except (LookupError, ValueError) as error:
            raise UserError(
                f"--encoding {self.encoding}: no such text encoding. Use a name such as utf-8, "
                "gb18030, big5 or cp1252."
            ) from error
