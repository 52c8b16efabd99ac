"""Render a template that extends `base.html.jinja` to one self-contained HTML file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mtcom.errors import UserError
from mtcom.output_files import write_anonymously
from mtcom.report.language import Translator
from mtcom.workspace import StrPath


def validate_page_path(path: StrPath, option: str) -> Path:
    """Return `path` expanded, or raise a UserError that names `option` if it is no HTML file.

    No dataset or workspace file has an HTML suffix, so a page cannot overwrite one.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"{option} takes a file that ends in .html, but got {path}.")
    return path


def write_page(
    path: Path,
    template: str,
    styles: Sequence[str],
    script: str,
    translate: Translator,
    context: Mapping[str, object],
) -> None:
    """Render `template` to `path`. `template`, `styles` and `script` are package-relative paths."""
    environment = Environment(
        loader=PackageLoader("mtcom.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(format_number="{:,}".format, compute_csp_hash=_compute_csp_hash)
    environment.globals.update(_=translate, language=translate.language)
    chunks = environment.get_template(template).generate(
        context, style="".join(map(_read_resource, styles)), script=_read_resource(script)
    )
    with write_anonymously(path) as file:
        file.writelines(chunk.encode(errors="replace") for chunk in chunks)


def _read_resource(name: str) -> str:
    return files("mtcom.report").joinpath(name).read_text(encoding="utf-8")


def _compute_csp_hash(source: str) -> str:
    """Return the content security policy hash that allows exactly this inline `source`."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
