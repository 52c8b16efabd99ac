"""Read user-written TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from mtcom.errors import UserError
from mtcom.limits import check_file

_MAX_MEGABYTES = 10
_MAX_DOTS_PER_LINE = 100  # tomllib's time and memory are quadratic in a dotted key's length


def read_toml(path: Path, hint: str = "") -> dict[str, Any]:
    """Parse the file at `path`. `hint` is appended to the message of a syntax error."""
    check_file(path, _MAX_MEGABYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if any(line.count(".") > _MAX_DOTS_PER_LINE for line in text.split("\n")):
            raise UserError(
                f"{path} has a line with over {_MAX_DOTS_PER_LINE} dots. Split that line."
            )
        return tomllib.loads(text)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply. Check the path.") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}. {hint}".strip()) from error
