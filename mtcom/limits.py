"""Size and format-version limits, checked before a file is read."""

from pathlib import Path

from mtcom.errors import UserError

MAX_CELL_LENGTH = 1_000_000  # characters
MAX_COLUMN_COUNT = 2_000
MAX_MANIFEST_MEGABYTES = 10

_RATIO_CHECK_MIN_BYTES = 100_000_000
_MAX_COMPRESSION_RATIO = 200  # real tables compress about 5:1


def check_file(
    path: Path, max_megabytes: float = float("inf"), fix: str = "Check the path."
) -> None:
    """Require `path` to be a regular file of at most `max_megabytes`.

    Pipes and devices are rejected: they have no size and may never reach EOF. `fix` is appended to
    the size error.
    """
    if not path.is_file():
        problem = (
            "is a directory. Pass the files in it"
            if path.is_dir()
            else "is not a file. Check the path"
        )
        raise UserError(f"{path} {problem}.")
    if (size := path.stat().st_size / 1e6) > max_megabytes:
        raise UserError(f"{path} is {size:,.1f} MB; the limit is {max_megabytes:,} MB. {fix}")


def check_uncompressed_size(path: Path, size: int) -> None:
    """Reject the compressed file `path` if its uncompressed `size` in bytes is implausible."""
    if size > max(_RATIO_CHECK_MIN_BYTES, _MAX_COMPRESSION_RATIO * path.stat().st_size):
        raise UserError(
            f"{path} would unpack to {size / 1e6:,.0f} MB, over {_MAX_COMPRESSION_RATIO} times "
            "its size. If you trust it, save it as CSV."
        )


def check_version(path: Path, version: int, max_version: int) -> None:
    if version > max_version:
        raise UserError(
            f"{path} has format version {version}, and this mtcom reads up to {max_version}. "
            "Upgrade mtcom to open it."
        )
