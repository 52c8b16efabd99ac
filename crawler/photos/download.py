"""Download the photos that the store lacks, or only those that a balanced build needs."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from crawler.photos.fetch import PRIVATE_ADDRESS
from crawler.photos.guard import parse_hosts
from crawler.photos.workers import DownloadPool
from mtcom.errors import IncompleteError, UserError
from mtcom.progress import show_progress, show_status
from mtcom.records import LabelRule, Photo
from mtcom.store import photos
from mtcom.store.connection import Store
from mtcom.store.database import open_store
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

MAX_BACKFILL_FAILURES = 2000  # consecutive failed photos after which backfilling stops


@dataclass(frozen=True)
class PhotoSummary:
    downloaded: int
    failed: int  # permanent failures
    missing: int  # transient failures, which the next run retries
    reasons: dict[str, int]  # `failed` and `missing` by cause, most frequent first
    stored: int  # total in the store
    failed_before: int  # permanent failures of earlier runs, not retried


def download_photos(
    *,
    balance: int | None = None,
    min_photos: int | None = None,
    labels: LabelRule = "evidence",
    seed: int = 0,
    size: int = 384,
    delay: float = 0.1,
    allow_hosts: Iterable[str] = (),
    retry_failed: bool = False,
    shops: Iterable[str] | None = None,
    workspace: StrPath | None = None,
) -> PhotoSummary:
    """Download the photos that are untried, missing or corrupt on disk, or failed transiently.

    `balance` restricts the download to the reviews that a build with the same `balance`,
    `min_photos`, `labels` and `seed` would select. `shops` restricts it to those shop IDs. Raises
    `IncompleteError` if a later run may download more.
    """
    if size < 1:
        raise UserError(f"--size must be at least 1 pixel, got {size}.")
    if not 0 <= delay < math.inf:
        raise UserError(f"--delay must be a finite number of seconds >= 0, got {delay}.")
    allowed_hosts = parse_hosts(_to_list(allow_hosts))
    shop_ids = None if shops is None else _to_list(shops)
    with (
        open_store(Workspace.from_path(workspace)) as store,
        DownloadPool(size, delay, allowed_hosts) as workers,
    ):
        if retry_failed or allowed_hosts:
            photos.requeue_failed_photos(store, "" if retry_failed else PRIVATE_ADDRESS)
        _repair_stored_photos(store)
        run = _DownloadRun(store, workers, failed_before=photos.count_by_status(store, "failed"))
        if balance is None:
            run.download_keys(*photos.find_missing_keys(store, shop_ids))
        else:
            run.download_balanced(
                shop_ids, balance=balance, min_photos=min_photos, labels=labels, seed=seed
            )
        return run.build_summary()


def _repair_stored_photos(store: Store) -> None:
    """Requeue the downloaded photos whose files are missing or corrupt; restore the imported."""
    with show_status("Verifying stored photos"):
        imported_keys = photos.requeue_lost_photos(store)
    if not imported_keys:
        return
    from mtcom.photo_repair import restore_imported_photos  # slow: imports the file readers

    if restored_count := restore_imported_photos(store, imported_keys):
        logger.info("Restored %d imported photos that were missing or corrupt", restored_count)
    if lost_count := len(imported_keys) - restored_count:
        logger.warning(
            "%d imported photos are missing or corrupt, and their originals were not found. "
            "Builds omit them until you import their files again.",
            lost_count,
        )


def _to_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass
class _DownloadRun:
    store: Store
    workers: DownloadPool
    failed_before: int
    downloaded: int = 0
    failures: Counter[photos.PhotoFailure] = field(default_factory=Counter)
    consecutive_failures: int = 0
    backfill_aborted: bool = False

    def download_keys(self, count: int, keys: Iterable[str]) -> None:
        with show_progress() as bars:
            bar = bars.add_task("Photos", total=count)
            for batch in self.workers.download_urls(keys):
                with self.store.transaction():
                    for key, outcome in batch:
                        self._record_outcome(key, outcome)
                bars.advance(bar, len(batch))

    def download_balanced(self, shops: list[str] | None, **options: object) -> None:
        """Download for the reviews a build would select, backfilling until the set is stable."""
        # Lazy import: it takes longer than downloading 100 photos, and only `balance` needs it.
        from mtcom.build.selection import select_photo_candidates
        from mtcom.dataset import Recipe

        recipe = Recipe.from_options(**options)
        failed_keys: set[str] = set()
        while True:
            reviews = select_photo_candidates(self.store, recipe, abandoned_keys=failed_keys)
            _, missing = photos.find_missing_keys(self.store, shops, reviews)
            keys = [key for key in missing if key not in failed_keys]
            self.backfill_aborted = (
                bool(keys) and self.consecutive_failures >= MAX_BACKFILL_FAILURES
            )
            if not keys or self.backfill_aborted:
                return
            self.download_keys(len(keys), keys)
            failed_keys.update(photos.find_missing_keys(self.store, shops, reviews)[1])

    def _record_outcome(self, key: str, outcome: Photo | photos.PhotoFailure) -> None:
        if isinstance(outcome, Photo):
            photos.add_photo(self.store, key, outcome)
            self.downloaded += 1
            self.consecutive_failures = 0
            return
        photos.add_failure(self.store, key, outcome)
        self.failures[outcome] += 1
        self.consecutive_failures += 1

    def build_summary(self) -> PhotoSummary:
        missing = sum(count for failure, count in self.failures.items() if failure.is_transient)
        summary = PhotoSummary(
            downloaded=self.downloaded,
            failed=self.failures.total() - missing,
            missing=missing,
            reasons={failure.reason: count for failure, count in self.failures.most_common()},
            stored=photos.count_by_status(self.store, "stored"),
            failed_before=self.failed_before,
        )
        blocked_reasons = [
            reason for reason in summary.reasons if reason.startswith(PRIVATE_ADDRESS)
        ]
        if blocked_reasons:
            message = (
                "Photos at private addresses are not fetched. If you trust that host, run "
                "`mtcom photos` with --allow-host "
                f"{blocked_reasons[0].removeprefix(PRIVATE_ADDRESS)}."
            )
            if not summary.stored:
                raise IncompleteError(message, summary)
            logger.warning(message)
        if summary.missing or self.backfill_aborted:
            cause = (
                f"Backfill stopped after {self.consecutive_failures:,} consecutive failures."
                if self.backfill_aborted
                else f"Photos that failed with a transient error: {summary.missing:,}."
            )
            raise IncompleteError(
                f"{cause} Run the same command, or `mtcom photos`, again later.", summary
            )
        return summary
