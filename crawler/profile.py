"""Site profiles: URLs, pagination parameters, field paths and block signals."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mtcom.errors import UserError, format_validation_error
from mtcom.toml_files import read_toml
from mtcom.workspace import StrPath

PROFILE_DIRECTORY = Path(__file__).parent / "profiles"
BUILTIN_PROFILES = ("meishi", "ptapi", "waimai")


def _validate_url(url: str) -> str:
    if urlsplit(url).port == 0:  # `urlsplit` raises ValueError on any other bad host or port
        raise ValueError("the port is 0")
    return url


_Url = Annotated[str, Field(pattern=r"^https?://[^/?#]+/[^?#]*$"), AfterValidator(_validate_url)]
_NonEmptyString = Annotated[str, Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=500, allow_inf_nan=False)


class RequestSchema(_Section):
    url: _Url
    crawl: bool = True
    shop: _NonEmptyString
    tag: str = ""
    offset: _NonEmptyString
    size: _NonEmptyString
    rows: int = Field(gt=0)
    fixed: str = ""
    shop_in_url: re.Pattern[str]


class PageSchema(_Section):
    status: str = ""
    reviews: _NonEmptyString
    total: _NonEmptyString
    shop: str = ""
    tags: str = ""
    tag_counts: str = ""


class ReviewSchema(_Section):
    id: str = ""
    shop: str = ""
    text: _NonEmptyString
    rating: str = ""
    best_rating: float = Field(5, gt=0)
    time: str = ""
    photos: str = ""
    optional: tuple[Literal["shop", "text", "rating", "time", "photos"], ...] = ()


class ListingSchema(_Section):
    url: _Url
    category: _NonEmptyString
    area: _NonEmptyString
    ceiling: int = Field(gt=0)
    state: _NonEmptyString
    total: _NonEmptyString
    shops: _NonEmptyString
    shop_id: _NonEmptyString
    shop_name: str = ""
    categories: str = ""
    areas: str = ""
    subareas: str = ""


class BlockSignals(_Section):
    statuses: tuple[int, ...] = ()
    code: str = ""
    codes: tuple[int, ...] = ()
    redirects: tuple[_NonEmptyString, ...] = ()
    words: tuple[_NonEmptyString, ...] = ()


class Profile(_Section):
    """A site's schema. An empty path means that the site has no such field."""

    request: RequestSchema
    page: PageSchema
    review: ReviewSchema
    listing: ListingSchema | None = None
    blocks: BlockSignals = BlockSignals()


def load_profile(site: StrPath | None = None) -> Profile:
    """Load a built-in profile by name, or a custom profile by path."""
    site = site or BUILTIN_PROFILES[0]
    try:
        return Profile.model_validate(_read_sections(site))
    except ValidationError as error:
        raise UserError(
            f"The site profile {site} is not valid: {format_validation_error(error)}."
        ) from error
    except (RecursionError, OverflowError) as error:
        raise UserError(f"{site}: request.shop_in_url is too complex a pattern.") from error


def _read_sections(site: StrPath) -> dict[str, Any]:
    path = (
        PROFILE_DIRECTORY / f"{site}.toml" if site in BUILTIN_PROFILES else Path(site).expanduser()
    )
    if not path.is_file():
        raise UserError(
            f"No site profile {site}. Pass a TOML file or one of {', '.join(BUILTIN_PROFILES)}."
        )
    sections = read_toml(path)
    if (parent := sections.pop("extends", None)) is None:
        return sections
    if parent not in BUILTIN_PROFILES:
        raise UserError(
            f"{site} extends {parent!r}; expected one of {', '.join(BUILTIN_PROFILES)}."
        )
    merged = _read_sections(parent)
    for name, keys in sections.items():
        merged[name] = merged.get(name, {}) | keys if isinstance(keys, dict) else keys
    return merged
