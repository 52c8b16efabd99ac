"""Per-host rate limiting and circuit breaking for photo requests."""

import logging
import threading
import time

logger = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 60
MAX_CONSECUTIVE_FAILURES = 100


class HostRateLimiter:
    """One host's rate limit, shared by all threads."""

    def __init__(self, name: str, delay: float, stopped: threading.Event) -> None:
        self.name = name
        self.delay = delay
        self._stopped = stopped
        self._disabled = False
        self._consecutive_failures = 0
        self._last_request = self._paused_until = float("-inf")
        self._lock = threading.Lock()

    def wait_for_slot(self) -> bool:
        """Block until a request may be sent; return False if disabled or the run is stopped."""
        with self._lock:
            while not (self._disabled or self._stopped.is_set()):
                now = time.monotonic()
                wait_seconds = max(self._last_request + self.delay, self._paused_until) - now
                if wait_seconds <= 0:
                    self._last_request = now
                    return True
                self._stopped.wait(min(wait_seconds, 1))
            return False

    def pause_requests(self, seconds: float) -> None:
        if seconds > MAX_PAUSE_SECONDS:
            self._disable_host(
                f"Retry-After is {seconds:,.0f} s, above the {MAX_PAUSE_SECONDS} s limit"
            )
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def record_response(self) -> None:
        self._consecutive_failures = 0

    def record_failure(self, reason: str) -> None:
        self._consecutive_failures += 1
        if self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
            self._disable_host(
                f"{MAX_CONSECUTIVE_FAILURES} consecutive photos failed; last error: {reason}"
            )

    def _disable_host(self, reason: str) -> None:
        if not self._disabled:
            self._disabled = True
            logger.warning("Skipping host %s for the rest of this run: %s", self.name, reason)
