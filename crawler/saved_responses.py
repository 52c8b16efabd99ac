"""Import responses from a HAR file or saved JSON. This module does not import Scrapy."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

from crawler.blocks import check_json_block, check_status_block
from crawler.errors import BlockedError, PageError, SchemaMismatchError, TransientError
from crawler.har import HarEntry, is_har, read_har
from crawler.json_paths import ABSENT, find_value
from crawler.pages import (
    ReviewPage,
    Shop,
    decode_response,
    is_tag_filter_applied,
    read_listing_page,
    read_review_page,
)
from crawler.profile import BUILTIN_PROFILES, Profile, load_profile
from mtcom.errors import UserError
from mtcom.import_preview import PREVIEW_ROW_COUNT, make_preview
from mtcom.photos import BadPhotoError, get_photo_key, prepare_photo
from mtcom.progress import show_status
from mtcom.readers.text import open_text, read_document
from mtcom.records import Photo, Review
from mtcom.store.imports import compute_file_hash
from mtcom.store.loading import open_store_for_import
from mtcom.store.photos import add_photo
from mtcom.store.recording import record_import
from mtcom.store.reviews import add_reviews
from mtcom.workspace import StrPath, Workspace

_PREFIX_LENGTH = 1 << 16
_WHITESPACE_PATTERN = re.compile(r"\s*")


@dataclass(frozen=True)
class ResponsesSummary:
    """`skipped` counts the responses and photos that could not be used, by reason.

    The last three fields are those of `ImportedFile`.
    """

    file: Path
    responses: int
    new: int
    known: int
    photos: int
    skipped: dict[str, int]
    replaced: int
    kept_annotated: int
    preview: list[dict[str, Any]]


@dataclass(frozen=True)
class _SavedPage:
    page: ReviewPage
    profile: Profile
    shop_id: str | None = None
    tag: str = ""


@dataclass
class _ParsedFile:
    pages: list[_SavedPage] = field(default_factory=list)
    shop_names: dict[str, str | None] = field(default_factory=dict)
    other_entries: list[HarEntry] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


def contains_responses(path: StrPath) -> bool:
    """Whether `path` is a HAR file or a saved response, not a table. Reads only a prefix."""
    path = Path(path)
    if path.suffix.lower() == ".har":
        return True
    with path.open("rb") as file:
        if file.read(256).strip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1] not in (b"{", b"["):
            return False
    with open_text(path) as file:
        prefix = file.read(_PREFIX_LENGTH)
    try:
        partial_document = from_json(prefix, allow_partial=True)
    except ValueError:
        return False
    first_document = (
        partial_document[0]
        if partial_document and isinstance(partial_document, list)
        else partial_document
    )
    return is_har(first_document) or any(
        _score_profile_match(first_document, profile) >= 3 for profile in _load_profiles(None)
    )


def import_responses(
    path: StrPath,
    *,
    site: StrPath | None = None,
    dry_run: bool = False,
    workspace: StrPath | None = None,
) -> ResponsesSummary:
    """Store the reviews, tags and embedded photos of `path` in one transaction.

    If `site` is None, each response is parsed with the built-in profile that it matches. Another
    `site` for a file that is already imported replaces its reading. `dry_run` stores nothing.
    """
    path = Path(path).expanduser()
    with show_status(path.name):
        parsed = _parse_file(path, _load_profiles(site))
        options: dict[str, object] = {"site": site}
        if site and site not in BUILTIN_PROFILES:  # an edited profile is another reading
            options["site_sha256"] = compute_file_hash(Path(site).expanduser())
        return _store_parsed_file(path, parsed, options, Workspace.from_path(workspace), dry_run)


def _parse_file(path: Path, profiles: list[Profile]) -> _ParsedFile:
    parsed = _ParsedFile()
    for response_number, document in enumerate(_read_documents(path), 1):
        if is_har(document) or path.suffix.lower() == ".har":
            for har_entry in read_har(document, path):
                _read_har_entry(har_entry, profiles, parsed)
        else:
            profile = max(profiles, key=lambda candidate: _score_profile_match(document, candidate))
            with _handle_page_errors(f"{path}, response {response_number}", parsed):
                check_json_block(document, profile.blocks)
                parsed.pages.append(_SavedPage(read_review_page(document, profile), profile))
    if not parsed.pages:
        raise _make_no_reviews_error(path, profiles, parsed)
    return parsed


def _store_parsed_file(
    path: Path, parsed: _ParsedFile, options: dict[str, object], workspace: Workspace, dry_run: bool
) -> ResponsesSummary:
    groups = _group_reviews(parsed)
    reviews = [review for _, group in groups for review in group]
    photos = _extract_photos(parsed, {key for review in reviews for key in review.photos})
    with (
        open_store_for_import(workspace, dry_run=dry_run) as store,
        record_import(store, path, options) as active,
    ):
        active.format = "responses"
        active.new_count = sum(
            add_reviews(store, group, site_ids=site_ids, import_id=active.id).new
            for site_ids, group in groups
        )
        if not dry_run:
            for key, photo in photos.items():
                add_photo(store, key, photo)
    return ResponsesSummary(
        file=path,
        responses=len(parsed.pages),
        new=active.new_count,
        known=len(reviews) - active.new_count,
        photos=len(photos),
        skipped=dict(parsed.skipped),
        replaced=active.replacement.replaced,
        kept_annotated=active.replacement.pinned,
        preview=make_preview(map(asdict, reviews[:PREVIEW_ROW_COUNT])) if dry_run else [],
    )


def _load_profiles(site: StrPath | None) -> list[Profile]:
    return [load_profile(name) for name in ([site] if site else BUILTIN_PROFILES)]


def _score_profile_match(document: Any, profile: Profile) -> int:
    """Count the fields of `profile` that `document` has. A bare list of rows scores 0."""
    try:
        check_json_block(document, profile.blocks)
    except BlockedError:
        return 3
    page, review = profile.page, profile.review
    paths = [page.status, page.total, page.tags.partition("[]")[0], page.shop]
    envelope_field_count = sum(find_value(document, path) is not ABSENT for path in paths)
    rows = find_value(document, page.reviews)
    if rows is ABSENT or not envelope_field_count:
        return envelope_field_count
    row = rows[0] if rows and isinstance(rows, list) else None
    fields = (review.id, review.text, review.rating, review.time)
    return envelope_field_count + 1 + sum(find_value(row, path) is not ABSENT for path in fields)


def _read_documents(path: Path) -> Iterator[Any]:
    """Yield the documents of one JSON value, a JSON array, or concatenated values (JSON Lines)."""
    text = read_document(path)
    decoder, position = json.JSONDecoder(strict=False), 0
    while (whitespace := _WHITESPACE_PATTERN.match(text, position)) and whitespace.end() < len(
        text
    ):
        try:
            document, position = decoder.raw_decode(text, whitespace.end())
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path} is truncated or is not JSON: {error}. Save it again."
            ) from error
        yield from document if isinstance(document, list) else [document]


@contextmanager
def _handle_page_errors(source: str, parsed: _ParsedFile) -> Iterator[None]:
    """Count failed requests, which browsers also save, as skipped; a schema mismatch is fatal."""
    try:
        yield
    except SchemaMismatchError as error:
        raise UserError(f"{source}: {error}.") from error
    except BlockedError as error:
        parsed.skipped[f"blocked by the site with {error}"] += 1
    except PageError as error:
        parsed.skipped[str(error)] += 1


def _read_har_entry(har_entry: HarEntry, profiles: list[Profile], parsed: _ParsedFile) -> None:
    url_path = urlsplit(har_entry.url).path.rstrip("/")
    for profile in profiles:
        if url_path.endswith(urlsplit(profile.request.url).path.rstrip("/")):
            with _handle_page_errors(har_entry.source, parsed):
                parsed.pages.append(_parse_saved_page(har_entry, profile))
            return
    listing = profiles[0].listing
    if listing and url_path.startswith(urlsplit(listing.url).path.partition("{")[0].rstrip("/")):
        with suppress(PageError, BlockedError):  # only used for shop names
            parsed.shop_names |= read_listing_page(har_entry.body, listing, profiles[0]).shops
    if har_entry.text and har_entry.status == 200:
        parsed.other_entries.append(har_entry)


def _parse_saved_page(har_entry: HarEntry, profile: Profile) -> _SavedPage:
    check_status_block(har_entry.status, har_entry.location, profile.blocks)
    if not har_entry.text:
        raise TransientError(f"HTTP {har_entry.status} with no body saved")
    document = decode_response(har_entry.body, profile)
    if har_entry.status not in (200, 304):
        raise TransientError(f"HTTP {har_entry.status}")
    shop_id = har_entry.parameters.get(profile.request.shop)
    page = read_review_page(document, profile, Shop(shop_id) if shop_id else None)
    return _SavedPage(page, profile, shop_id, har_entry.parameters.get(profile.request.tag, ""))


def _group_reviews(parsed: _ParsedFile) -> list[tuple[bool, list[Review]]]:
    """Group the reviews by whether they have site ids, and add their shop names and tags."""
    unfiltered = {
        saved_page.shop_id: saved_page.page for saved_page in parsed.pages if not saved_page.tag
    }
    groups: dict[bool, list[Review]] = {}
    for saved_page in parsed.pages:
        tags = (saved_page.tag,) if saved_page.tag else ()
        if tags and not _is_tag_trusted(saved_page, unfiltered.get(saved_page.shop_id)):
            parsed.skipped["a tag whose list has a total far from the tag's count"] += 1
            tags = ()
        groups.setdefault(bool(saved_page.profile.review.id), []).extend(
            replace(review, tags=tags, shop_name=parsed.shop_names.get(review.shop_id or ""))
            for review in saved_page.page.reviews or ()
        )
    return list(groups.items())


def _is_tag_trusted(saved_page: _SavedPage, unfiltered_page: ReviewPage | None) -> bool:
    counts = (unfiltered_page.tags if unfiltered_page else {}) | saved_page.page.tags
    if saved_page.tag not in counts:
        return unfiltered_page is not None and saved_page.page.total < unfiltered_page.total * 0.8
    return is_tag_filter_applied(
        saved_page.page.total,
        counts[saved_page.tag],
        unfiltered_page.total if unfiltered_page else None,
    )


def _extract_photos(parsed: _ParsedFile, photo_keys: set[str]) -> dict[str, Photo]:
    """Return the largest usable copy of each photo in `photo_keys`. Other images are ignored."""
    copies: dict[str, list[HarEntry]] = {}
    for har_entry in sorted(parsed.other_entries, key=lambda candidate: -len(candidate.text)):
        copies.setdefault(_strip_scheme(get_photo_key(har_entry.url)), []).append(har_entry)
    photos = {}
    for key in sorted(photo_keys):
        for har_entry in copies.get(_strip_scheme(key), ()):
            try:
                photos[key] = prepare_photo(har_entry.body)
                break
            except BadPhotoError as error:
                parsed.skipped[f"an unusable photo: {error}"] += 1
    return photos


def _strip_scheme(url: str) -> str:
    """Remove the scheme: browsers use https for photos that a page links with http."""
    return url.partition("://")[2]


def _make_no_reviews_error(path: Path, profiles: list[Profile], parsed: _ParsedFile) -> UserError:
    if parsed.skipped:
        reasons = "; ".join(f"{reason} ({count})" for reason, count in parsed.skipped.items())
        return UserError(
            f"{path} contains no usable response: {reasons}. Open the reviews in your browser, and "
            "save them again with their content."
        )
    expected = ", ".join(urlsplit(profile.request.url).path for profile in profiles)
    return UserError(
        f"{path} contains no page of reviews: expected a response from {expected}. Open the "
        "reviews with the browser's network panel recording, or describe the site with --site."
    )
