"""Runs test files side by side, giving each worker a kernel cache of its own."""

import concurrent.futures
import os
import queue
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from torchpatch.settings import Settings

Item = TypeVar("Item")


def workers(settings: Settings) -> int:
    return settings.jobs or min(len(os.sched_getaffinity(0)), 8)


def run_each(
    settings: Settings,
    sizes: Iterable[tuple[Item, int]],
    kernels: Path,
    work: Callable[[Item, Path, threading.Event], None],
) -> None:
    """Call `work` with each item, a folder under `kernels`, and an event that asks it to stop.

    The largest items go first, so that no worker is left with a long one at the end.
    """
    stop = threading.Event()
    caches: queue.LifoQueue[Path] = queue.LifoQueue()
    for number in reversed(range(workers(settings))):
        caches.put(kernels / str(number))

    def with_cache(item: Item) -> None:
        cache = caches.get()
        try:
            work(item, cache, stop)
        finally:
            caches.put(cache)

    order = [item for item, _ in sorted(sizes, key=lambda pair: -pair[1])]
    with concurrent.futures.ThreadPoolExecutor(workers(settings)) as pool:
        try:
            futures = [pool.submit(with_cache, item) for item in order]
            for future in concurrent.futures.as_completed(futures):
                future.result()
        finally:
            stop.set()
