"""Ends every rank of a distributed job when one of them raises an exception.

Under NCCL, a rank whose peer has exited waits in its next collective until the timeout. The error
is therefore passed through the process group's key-value store, which needs no collective.
"""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from torch import distributed

from mmgdv.errors import MMGDVError

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

_POLL_INTERVAL_SECONDS = 0.25
_GRACE_SECONDS = 5  # For a rank to raise an exception of its own, or for the launcher to end it.
_context_indices = itertools.count()


@contextmanager
def propagate_failure(store: Store, rank: int) -> Iterator[None]:
    """Publish this rank's exception in ``store``, and end this rank if another has published one.

    Every rank must enter this context the same number of times.
    """
    key = f"mmgdv/failure/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_context_indices)}"
    watchdog = _Watchdog(store.clone(), key)  # A client serves one thread at a time.
    watchdog.start()
    try:
        yield
    except Exception as error:
        watchdog.cancel()
        cause = str(error) if isinstance(error, MMGDVError) else repr(error)
        if not watchdog.failure:
            with suppress(distributed.DistError):
                store.compare_set(key, "", f"Rank {rank} failed: {cause}")
            time.sleep(4 * _POLL_INTERVAL_SECONDS)  # The store's server may be in this process.
        elif not watchdog.failure.endswith(cause):  # Under gloo, `error` is a lost connection.
            raise MMGDVError(watchdog.failure) from error
        raise
    finally:
        watchdog.cancel()


class _Watchdog(threading.Thread):
    """Exits the process after ``key`` appears in ``store``, unless it is cancelled in time."""

    def __init__(self, store: Store, key: str) -> None:
        super().__init__(daemon=True)
        self.store, self.key = store, key
        self.failure: str | None = None
        self.cancelled = threading.Event()

    def cancel(self) -> None:
        self.cancelled.set()
        self.join()

    def run(self) -> None:
        while not (self.failure or self.cancelled.wait(_POLL_INTERVAL_SECONDS)):
            self.failure = self._read_failure()
        if not self.cancelled.wait(_GRACE_SECONDS):
            print(f"mmgdv: error: {self.failure}", file=sys.stderr, flush=True)
            os._exit(1)  # The main thread is blocked in native code, where it cannot raise.

    def _read_failure(self) -> str | None:
        try:
            return self.store.get(self.key).decode() if self.store.check([self.key]) else None
        except distributed.DistError as error:
            return f"The connection to rank 0 was lost: {error}"
