"""Estimates a run's duration on this machine from a few timed steps."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass
from itertools import cycle, islice
from tempfile import TemporaryDirectory

from mmengine.hooks import Hook

from mmgdv.checkpoint.initial_weights import resolve_initial_weights
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.loading import wrap_config_errors
from mmgdv.datasets.dataset import use_samples
from mmgdv.datasets.labels import Sample
from mmgdv.deploy.calibration.calibrator import Calibration
from mmgdv.engine.components import find_hook
from mmgdv.engine.hooks import HardNegativeHook
from mmgdv.engine.loops import get_budget_loop
from mmgdv.engine.run_plan import RunPlan
from mmgdv.engine.runner import Runner

_MIN_STEPS, _MAX_STEPS, _TIMING_SECONDS = 4, 60, 3.0
_DISTINCT_BATCH_COUNT = 2


@dataclass(frozen=True)
class TimeEstimate:
    """The expected duration of a run.

    Attributes:
        total_seconds: The time of the steps, validations, hard-negative mining and calibration.
            For a run with ``minutes``, it is that budget.
        step_seconds: The measured time of one batch, including data loading.
        epochs: The run's epochs or, with ``minutes``, those that fit into the budget.
    """

    total_seconds: float
    step_seconds: float
    epochs: float
    precision: str
    device: str


class _TimerHook(Hook):
    """Records when each batch ends, and stops training once enough steps have been timed."""

    def __init__(self) -> None:
        self.step_times: list[float] = []
        self.val_times: list[float] = []

    def after_step(self, runner: Runner) -> None:
        self.step_times.append(time.monotonic())
        count, seconds = len(self.step_times), self.step_times[-1] - self.step_times[0]
        if count >= _MAX_STEPS or (count >= _MIN_STEPS and seconds >= _TIMING_SECONDS):
            runner.train_loop.stop_training = True

    def after_val_iter(self, runner: Runner, **kwargs: object) -> None:
        self.val_times.append(time.monotonic())


def estimate_training_time(plan: RunPlan) -> TimeEstimate:
    """Time a few steps and validation batches of ``plan`` with random weights, and extrapolate.

    Nothing is downloaded, and no file remains.
    """
    config, timer = deepcopy(plan.config), _TimerHook()
    resolve_initial_weights(config, {"load_from": None})
    config.default_hooks.checkpoint = None
    config.default_hooks.pop("progress")
    config.pop("visualizer", None)
    config.train_cfg.update(minutes=None, max_epochs=max(1, config.train_cfg.max_epochs))
    config.train_cfg.val_begin = 1
    # MMEngine's `indices` is the size of a subset, negative for the last images, or a list.
    indices = config.train_dataloader.dataset.pop("indices", None) or plan.splits["train"]
    image_count = abs(indices) if isinstance(indices, int) else len(indices)
    batch_size = config.train_dataloader.batch_size * config.processes
    val_batch_size = config.val_dataloader.get("batch_size", 1) * config.processes
    samples = dict(
        train=_repeat_subset(plan.splits["train"], batch_size, _MAX_STEPS),
        val=_repeat_subset(plan.splits["val"], val_batch_size, 1 + _DISTINCT_BATCH_COUNT),
    )
    with (
        TemporaryDirectory() as config.work_dir,
        wrap_config_errors(plan.config.filename),
        suppress_upstream_warnings(),
        use_samples(samples),
        Runner(config) as runner,
    ):
        runner.register_hook(timer)
        runner.train()

    # The first batches load kernels, start workers and fill the image cache.
    step_seconds = _get_mean_interval(timer.step_times[(len(timer.step_times) - 1) // 2 :])
    seconds_per_val_image = _get_mean_interval(timer.val_times) / val_batch_size
    loop = get_budget_loop(runner)
    step_count = len(loop.dataloader) * image_count / len(samples["train"])
    round_steps = math.floor if loop.dataloader.batch_sampler.drop_last else math.ceil
    epoch_seconds = max(1, round_steps(step_count)) * step_seconds
    val_seconds = len(plan.splits["val"]) * seconds_per_val_image + loop.saving_seconds
    miner = find_hook(runner, HardNegativeHook)
    mining_seconds = len(miner.milestones) * image_count * seconds_per_val_image if miner else 0
    minutes, epochs = plan.config.train_cfg.get("minutes"), plan.config.train_cfg.max_epochs
    fixed_seconds = Calibration.from_config(config).get_budget_seconds(minutes or math.inf)
    if minutes:
        available = max(0, 60 * minutes - fixed_seconds - mining_seconds)
        epochs = available / epoch_seconds
        epochs *= available / (available + loop.count_validations(epochs) * val_seconds)
        total_seconds = 60 * minutes
    else:
        total_seconds = epochs * epoch_seconds + loop.count_validations(epochs) * val_seconds
        total_seconds += fixed_seconds + mining_seconds
    wrapper = runner.optim_wrapper
    return TimeEstimate(total_seconds, step_seconds, epochs, wrapper.precision, str(wrapper.device))


def _repeat_subset(samples: list[Sample], batch_size: int, batch_count: int) -> list[Sample]:
    """Fill ``batch_count`` batches with a few evenly spaced samples, which are soon cached."""
    stride = max(1, len(samples) // (_DISTINCT_BATCH_COUNT * batch_size))
    return list(islice(cycle(samples[::stride]), batch_count * batch_size))


def _get_mean_interval(times: list[float]) -> float:
    return (times[-1] - times[0]) / (len(times) - 1)
