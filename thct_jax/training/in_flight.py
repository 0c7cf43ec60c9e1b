"""The results of calls that the devices may still be working on."""

import collections
import time
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

Note = TypeVar("Note")

_SECONDS_AHEAD = 1.0  # A signal or a save waits for this much queued work.
# Each queued call holds its batch on the device, and XLA deadlocks several CPU devices that have
# more than 32 calls queued.
_MOST_AHEAD = 24


class InFlight(Generic[Note]):
    """Lets the host run ahead of the devices, by as many calls as they finish in a second."""

    def __init__(self) -> None:
        self._pending: collections.deque[tuple[Any, Note]] = collections.deque()
        self._arrivals: collections.deque[float] = collections.deque(maxlen=_MOST_AHEAD)

    def add(self, result: Any, note: Note) -> None:
        """`result` is a `jax.Array`, whose type does not declare `is_ready`."""
        result.copy_to_host_async()
        self._pending.append((result, note))

    def arrived(self) -> Iterator[tuple[np.ndarray, Note]]:
        """The results that are ready, in order. Waits only if the host is too far ahead."""
        since = time.monotonic() - _SECONDS_AHEAD
        allowed = max(sum(arrival > since for arrival in self._arrivals), 1)
        if len(self._pending) > allowed:
            # Half of them are left, so that the devices stay busy and waits are rare.
            while len(self._pending) > max(allowed // 2, 1):
                yield self._take()
        while self._pending and self._pending[0][0].is_ready():
            yield self._take()

    def all(self) -> Iterator[tuple[np.ndarray, Note]]:
        """Waits for every result."""
        while self._pending:
            yield self._take()

    def _take(self) -> tuple[np.ndarray, Note]:
        result, note = self._pending.popleft()
        values = np.asarray(result)
        self._arrivals.append(time.monotonic())
        return values, note
