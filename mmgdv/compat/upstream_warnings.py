"""A filter for the warnings that OpenMMLab's own code triggers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_MESSAGE_PATTERNS = (
    "torch.meshgrid",
    r".*torch\.cuda\.amp",
    "`torch.jit.script",
    "Failed to add",
    "DeprecationWarning: (pos_bboxes|neg_bboxes|`num_anchors`)",
    "Sparse invariant checks",
    "The arguments `dropout`",
)


@contextmanager
def suppress_upstream_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        for message in _MESSAGE_PATTERNS:
            warnings.filterwarnings("ignore", message)
        yield
