"""Prefetch items in a thread while the caller writes the current one with the GIL released."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def read_ahead[Item](items: Iterator[Item], depth: int) -> Iterator[Iterator[Item]]:
    """Yield an iterator over `items` that prefetches up to `depth` of them.

    No item may be None. The thread is joined when the block exits.
    """
    with ThreadPoolExecutor(1) as executor:

        def iterate_results() -> Iterator[Item]:
            futures = deque(executor.submit(next, items, None) for _ in range(depth))
            while (item := futures.popleft().result()) is not None:
                futures.append(executor.submit(next, items, None))
                yield item

        try:
            yield iterate_results()
        finally:
            executor.shutdown(cancel_futures=True)  # so that Ctrl-C waits for one item at most
