"""Waiting out outages, for services, commands and the client alike."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from cellsight.core.errors import OutageError

T = TypeVar("T")
# Pauses stop growing at eight times the first, so that a service that is back is soon noticed.
_MOST_DOUBLINGS = 3


def backoff(first_pause: float, n_failures: int) -> float:
    """Return the seconds to wait when ``n_failures`` came before the latest."""
    return first_pause * (1 << min(n_failures, _MOST_DOUBLINGS))


def retry_outages(
    action: Callable[[], T],
    *,
    first_pause: float,
    patience: float = math.inf,
    pause: Callable[[float], None] = time.sleep,
    report: Callable[[OutageError], None] = lambda _: None,
) -> T:
    """Repeat ``action`` while it raises `OutageError`, for ``patience`` seconds.

    ``pause`` may end the wait by raising. ``report`` hears of each outage that is waited out.
    """
    deadline = time.monotonic() + patience
    n_failures = 0
    while True:
        try:
            return action()
        except OutageError as error:
            if time.monotonic() >= deadline:
                raise
            report(error)
        pause(backoff(first_pause, n_failures))
        n_failures += 1
