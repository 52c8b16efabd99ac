"""The manifest of a built dataset, and readers for its Parquet shards."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mtcom.errors import UserError, format_validation_error
from mtcom.file_hashes import hash_file
from mtcom.limits import MAX_MANIFEST_MEGABYTES, check_file, check_version
from mtcom.records import DATASET_SCHEMA, LabelRule, Split
from mtcom.swap import finish_swap
from mtcom.workspace import StrPath

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
TAXONOMY = "taxonomy.toml"
CARD = "README.md"
_NON_NULLABLE_COLUMNS = {"review_id", "text", "tags", "photos", "labels", "spans"}

SplitBy = Literal["review", "shop"]
WithheldColumn = Literal["shop_name", "shop_id", "posted_at", "photos", "text", "tags"]
ExclusionReason = Literal[
    "no_text",
    "too_few_photos",
    "no_mapped_tag",
    "no_rating",
    "duplicate_in_other_split",
    "duplicate",
    "balance",
]
EXCLUSION_REASONS: dict[ExclusionReason, str] = {
    "no_text": "no text",
    "too_few_photos": "too few photos",
    "no_mapped_tag": "no mapped tag",
    "no_rating": "no rating",
    "duplicate_in_other_split": "a duplicate at a shop of another split",
    "duplicate": "repeats another's text, stars and photos",
    "balance": "over the limit for its star",
}


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Recipe(_FrozenModel):
    """Build options. Together with the store and the taxonomy, they determine every output byte."""

    balance: int | None = Field(default=None, ge=1)
    min_photos: int = Field(default=3, ge=0)
    labels: LabelRule = "evidence"
    seed: int = 0
    split_by: SplitBy = "review"
    keep_annotated: bool = False  # exempt reviews with human labels from `min_photos`

    @property
    def command(self) -> str:
        """The command line that builds with this recipe."""
        balance = f" --balance {self.balance}" if self.balance else ""
        min_photos = "" if self.keep_annotated else f" --min-photos {self.min_photos}"
        return (
            f"mtcom build{balance}{min_photos} --labels {self.labels} "
            f"--split-by {self.split_by} --seed {self.seed}"
        )

    @classmethod
    def from_options(cls, **options: object) -> "Recipe":
        """Validate user-supplied `options`, raising `UserError` if one is invalid.

        `min_photos=None` means the default, with `keep_annotated`.
        """
        if options.get("min_photos") is None:
            options.pop("min_photos", None)
            options["keep_annotated"] = True
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            raise UserError(f"{format_validation_error(error)}.") from None


class Counts(_FrozenModel):
    """Dataset statistics. Star keys are "1" to "5", and "none" for reviews without a rating."""

    store: int
    reviews: int
    groups: int
    photos: int
    splits: dict[Split, int]
    stars_before_balance: dict[str, int]
    stars: dict[str, int]
    labels: dict[str, int]  # by source
    spans: dict[str, int]  # by source


class SourceAgreement(_FrozenModel):
    """Counts of a weak source's labels that have a human label, and of those that match it.

    `interval` is the accuracy's 95% confidence interval. It is None in format 1, whose counts also
    include tasks that were not drawn at random.
    """

    compared: int
    agreed: int
    interval: tuple[float, float] | None = None


class SourceFile(_FrozenModel):
    """An imported file. `name` is None if shops are withheld."""

    name: str | None
    sha256: str
    format: str
    reviews: int


class LabelerSummary(_FrozenModel):
    """A labeler, and the number of the dataset's `reviews` that have a label or span from it."""

    name: str
    kind: str
    model: str
    reviews: int


class AnnotationSummary(_FrozenModel):
    """`alpha` and `span_f1` measure the annotators' agreement on `overlapping_reviews`."""

    annotators: int
    overlapping_reviews: int
    alpha: float | None
    span_f1: float | None


class Shard(_FrozenModel):
    path: str = Field(pattern=r"^data/(train|validation|test)-\d{5}\.parquet$")
    split: Split
    rows: int
    sha256: str


class Manifest(_FrozenModel):
    format_version: int = FORMAT_VERSION
    name: str = "Reviews with aspect sentiment"
    version: str | None = None
    license: str | None = None
    withheld: tuple[WithheldColumn, ...] = ()
    aspects: tuple[str, ...]
    recipe: Recipe
    counts: Counts
    left_out: dict[ExclusionReason, int]
    overlap: dict[str, int]  # "test/train": published test rows with a duplicate in train
    source_agreement: dict[str, SourceAgreement] = {}
    sources: tuple[SourceFile, ...] = ()
    labelers: tuple[LabelerSummary, ...] = ()
    annotation: AnnotationSummary | None = None
    files: tuple[Shard, ...]
    card_sha256: str | None = None
    # Digests of the store at build time, by which `status` detects a stale dataset.
    import_state: str | None = None
    label_state: str | None = None


class _VersionHeader(BaseModel):
    format_version: int


@dataclass(frozen=True)
class Dataset:
    folder: Path
    manifest: Manifest

    @cached_property
    def shard_hashes(self) -> dict[str, str]:
        """The SHA-256 of each shard's current content, by `Shard.path`."""
        try:
            return {
                shard.path: hash_file(self.folder / shard.path) for shard in self.manifest.files
            }
        except OSError as error:
            raise UserError(
                f"Cannot read {error.filename}: {error.strerror}. Run `mtcom build` again."
            ) from error

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the concatenated `shard_hashes`, so editing a shard changes it."""
        return hashlib.sha256("".join(self.shard_hashes.values()).encode()).hexdigest()

    @property
    def taxonomy(self) -> Path:
        """The path of the complete taxonomy that the dataset was built with."""
        return self.folder / TAXONOMY

    def files(self, split: Split) -> list[Path]:
        return [self.folder / shard.path for shard in self.manifest.files if shard.split == split]

    def batches(
        self, split: Split, columns: Sequence[str] | None = None, *, require_text: bool = True
    ) -> Iterator[pa.Table]:
        """Yield the row groups of `split`. Column `photos.list.element.path` skips photo bytes.

        With `require_text`, requesting a withheld `text` column raises `UserError`.
        """
        if require_text and "text" in self.manifest.withheld and "text" in (columns or ()):
            raise UserError(
                f'{self.folder} was built without its texts. Remove "text" from `withhold` in '
                "dataset.toml, and run `mtcom build` again."
            )
        for path in self.files(split):
            with open_shard(path) as file:
                for group_index in range(file.num_row_groups):
                    yield read_row_group(file, group_index, columns)


@contextmanager
def open_shard(path: Path) -> Iterator[pq.ParquetFile]:
    """Open the shard at `path`, and validate its schema against `DATASET_SCHEMA`."""
    try:
        with pq.ParquetFile(path) as file:
            if missing_columns := [
                name for name in DATASET_SCHEMA.names if name not in file.schema_arrow.names
            ]:
                raise ValueError(f"it has no column {missing_columns[0]}")
            pa.unify_schemas([DATASET_SCHEMA, file.schema_arrow], promote_options="permissive")
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {path}: {error}. Run `mtcom build` again.") from error


def read_row_group(
    file: pq.ParquetFile, group_index: int, columns: Sequence[str] | None = None
) -> pa.Table:
    """Read a row group of a `file` opened by `open_shard`, and validate non-nullable columns."""
    table = file.read_row_group(group_index, columns)
    for name in _NON_NULLABLE_COLUMNS.intersection(table.column_names):
        if table[name].null_count:
            raise ValueError(f"its column {name} has nulls")
    return table


def open_dataset(folder: StrPath) -> Dataset:
    """Open the dataset that `build_dataset` wrote to the directory `folder`."""
    path = Path(folder).expanduser()
    finish_swap(path)
    return Dataset(path, read_manifest(path))


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    if not path.is_file():
        raise UserError(
            f"{directory} contains no dataset: it has no {MANIFEST}. Run `mtcom build`."
        )
    check_file(path, MAX_MANIFEST_MEGABYTES, "It is not an mtcom manifest.")
    content = path.read_bytes()
    try:
        check_version(
            path, _VersionHeader.model_validate_json(content).format_version, FORMAT_VERSION
        )
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        raise UserError(
            f"{path} is damaged or is not an mtcom manifest ({format_validation_error(error)}). "
            "Run `mtcom build` with a new or empty directory as --out."
        ) from error
