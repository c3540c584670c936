"""Threads for work that is done outside the GIL."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from cellsight.core.settings import Settings, from_environment

T = TypeVar("T")
# Beyond this, a shard's pieces wait for the GIL and only take memory.
_MOST = 8
_native_pools = cache(ThreadpoolController)


@cache
def _granted_cores() -> int:
    """Unlike the standard library, joblib heeds a container's quota and a batch job's share."""
    n_cores: int = joblib.cpu_count()
    return n_cores


def usable_cores() -> int:
    return from_environment(Settings).threads or _granted_cores()


@contextmanager
def side_by_side(threads: int = 0) -> Iterator[ThreadPoolExecutor]:
    """A pool of ``threads``, or for zero as many as the settings allow. BLAS gives up its own meanwhile."""
    pool = ThreadPoolExecutor(min(threads or usable_cores(), _MOST))
    with _native_pools().limit(limits=1, user_api="blas"), pool:
        yield pool


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, each made while the caller still works on the one before."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
