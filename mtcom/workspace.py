"""The paths in a workspace directory."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mtcom.errors import UserError

StrPath = str | os.PathLike[str]


def to_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """Return one path or several as a list, with `~` expanded."""
    values = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(value).expanduser() for value in values]


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def from_path(cls, directory: StrPath | None = None) -> "Workspace":
        """Return the workspace at `directory`, else `MTCOM_WORKSPACE`, else `./mtcom-data`."""
        return cls(
            Path(directory or os.environ.get("MTCOM_WORKSPACE") or "mtcom-data").expanduser()
        )

    @property
    def store(self) -> Path:
        return self.root / "store.sqlite"

    @property
    def creation_lock(self) -> Path:
        """The lock file that serializes creation of the store."""
        return self.root / ".store.lock"

    @property
    def photos(self) -> Path:
        return self.root / "photos"

    @property
    def taxonomy(self) -> Path:
        """The optional file of user-defined aspects, tags and lexicon."""
        return self.root / "taxonomy.toml"

    @property
    def dataset(self) -> Path:
        return self.root / "dataset"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def get_photo_path(self, sha256: str) -> Path:
        if not sha256.isalnum():  # prevents path traversal from an untrusted store or dataset
            raise UserError(f"Expected the hash of a photo in {self.photos}, found {sha256!r:.80}.")
        return self.photos / sha256[:2] / f"{sha256}.jpg"
