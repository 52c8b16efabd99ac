"""`<workspace>/dataset.toml`: what the card says about the dataset, and the columns to withhold."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from mtcom.dataset import WithheldColumn
from mtcom.errors import UserError, format_validation_error
from mtcom.toml_files import read_toml
from mtcom.workspace import Workspace

FILE_NAME = "dataset.toml"

# The Hub's identifiers for the licences that datasets use. It takes any other as `other`.
_HUB_LICENSES = frozenset(
    """afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0
    cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0
    cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 eupl-1.2 gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1
    lgpl-3.0 lgpl-lr mit mpl-2.0 ms-pl odbl odc-by openrail osl-3.0 other pddl unknown unlicense
    wtfpl zlib""".split()  # noqa: SIM905
)
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8})*")
_WRAP_STRING = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Publication(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(default="", max_length=200)
    license: str = Field(default="", max_length=200)
    language: Annotated[tuple[str, ...], _WRAP_STRING] = ()
    version: str = Field(default="", max_length=100)
    description: str = ""
    citation: str = ""
    withhold: Annotated[tuple[WithheldColumn, ...], _WRAP_STRING] = ()

    @field_validator("name", "license", "version", mode="before")
    @classmethod
    def _join_lines(cls, value: object) -> str:
        if not isinstance(value, str):  # as a number, version 1.10 would become 1.1
            raise ValueError(f'expected a string, got {value}. Quote it, as in "{value}"')
        return " ".join(value.split())

    @field_validator("language")
    @classmethod
    def _check_language_tags(cls, tags: tuple[str, ...]) -> tuple[str, ...]:
        for tag in tags:
            if not _LANGUAGE_TAG.fullmatch(tag):
                raise ValueError(f"expected a language code such as zh, en or zh-TW, got {tag!r}")
        return tags

    def to_hub_metadata(self) -> dict[str, Any]:
        """Return the licence, language and version keys of the card's front matter."""
        metadata: dict[str, Any] = {}
        identifier = "-".join(re.findall(r"[a-z0-9.]+", self.license.lower()))
        if identifier in _HUB_LICENSES:
            metadata["license"] = identifier
        elif self.license:
            metadata |= {"license": "other", "license_name": identifier or "custom"}
        if self.language:
            codes = (tag.partition("-")[0].lower() for tag in self.language)
            metadata["language"] = list(dict.fromkeys(codes))
        if regional_tags := [tag for tag in self.language if "-" in tag]:
            metadata["language_bcp47"] = regional_tags
        if self.version:
            metadata["version"] = self.version
        return metadata


def load_publication(workspace: Workspace) -> Publication:
    path = workspace.root / FILE_NAME
    if not path.exists():
        return Publication()
    try:
        return Publication.model_validate(read_toml(path, "Put a citation between ''' and '''."))
    except ValidationError as error:
        raise UserError(
            f"{path}: {format_validation_error(error)}. "
            f"Its keys are {', '.join(Publication.model_fields)}."
        ) from error
