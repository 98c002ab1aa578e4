"""The learning rate as a function of the progress of a run."""

import math
from collections.abc import Sequence
from typing import Literal

DecayShape = Literal["cosine", "linear", "step"]


def compute_learning_rate(
    peak_lr: float,
    progress: float,
    warmup_progress: float,
    *,
    shape: DecayShape = "cosine",
    final_factor: float = 0.0,
    milestones: Sequence[float] = (),
    warmup_factor: float = 0.0,
    warmup_start_lr: float | None = None,
) -> float:
    """Return ``peak_lr`` after decay and linear warm-up.

    Args:
        progress: The completed fraction of the run, in [0, 1].
        warmup_progress: The completed fraction of the warm-up. Values above 1 count as 1.
        shape: ``cosine`` and ``linear`` decay to ``final_factor * peak_lr``. ``step`` divides the
            rate by ten at each of the ``milestones``, which are fractions of the run.
        warmup_factor: The fraction of the decayed rate at which the warm-up starts.
        warmup_start_lr: An absolute starting rate, which replaces ``warmup_factor``.
    """
    if shape == "step":
        factor = 0.1 ** sum(progress > milestone - 1e-9 for milestone in milestones)
    else:
        decay = (1 - math.cos(math.pi * progress)) / 2 if shape == "cosine" else progress
        factor = interpolate_linear(1, final_factor, decay)
    lr = peak_lr * factor
    start_lr = lr * warmup_factor if warmup_start_lr is None else warmup_start_lr
    return interpolate_linear(start_lr, lr, min(1.0, warmup_progress))


def interpolate_linear(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction
