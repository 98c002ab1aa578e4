"""The training loop, which runs for a number of epochs or minutes."""

import math
import time
from collections import deque
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmgdv.compat.strided_convolutions import patch_strided_convolutions
from mmgdv.config.nodes import ConfigNode
from mmgdv.deploy.precision import use_float32_for_boxes
from mmgdv.engine.components import get_batch_size, get_detector
from mmgdv.engine.dist import broadcast_from_rank_zero
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO, LOOPS

AUTO_VALIDATION_COUNT = 10
AUTO_NO_MOSAIC_EPOCHS = 20
_SHUTDOWN_SECONDS = 5.0  # For the last checkpoints, the figures and the interpreter's exit.
_MAX_FIRST_STEP_SECONDS = 0.1
_SAVED_PARAMETERS_PER_SECOND = 15e6  # Each parameter takes 20 bytes in the two checkpoints.
_STATE_KEY = "budget_loop"  # In the message hub, which MMEngine's checkpoints save and restore.


def _get_validation_interval_index(progress: float) -> int:
    """Return the index of the tenth of the run that contains ``progress``."""
    return int(progress * AUTO_VALIDATION_COUNT + 1e-9)


@LOOPS.register_module()
class BudgetLoop(EpochBasedTrainLoop):
    """Trains for ``max_epochs`` or within a time budget.

    Args:
        max_epochs: The number of epochs, unless ``minutes`` is set. 0 only validates.
        minutes: The time budget, counted from ``start_time`` and over all resumptions.
        val_interval: The number of epochs between validations. ``auto`` validates after each tenth
            of the run.
        val_begin: The first epoch after which it validates. 0 also validates the initial weights.
        late_from: The progress at which the dataset switches to its ``late_pipeline``. ``auto``
            switches for the last 20 epochs, or for the second half of a shorter run.

    Attributes:
        start_time: The ``time.monotonic()`` at which the budget starts, by default at construction.
        reserved_seconds: The end of the budget that is left to the caller.
        progress: The completed fraction of the run, which the schedule and augmentation follow.
        train_seconds: The time from the first step to the latest, including validations.
        uses_late_pipeline: Whether the dataset has switched to its ``late_pipeline``.
    """

    _max_epochs: int
    _max_iters: int

    def __init__(
        self,
        runner: Runner,
        dataloader: ConfigNode,
        max_epochs: int = 1,
        minutes: float | None = None,
        val_interval: int | str = AUTO,
        val_begin: int = 1,
        late_from: float | str = 1.0,
    ) -> None:
        super().__init__(runner, dataloader, 1 if minutes else max_epochs, val_begin)
        self.minutes, self._val_interval, self.late_from = minutes, val_interval, late_from
        self.start_time, self.reserved_seconds = time.monotonic(), 0.0
        self.progress = 0.0 if minutes or max_epochs else 1.0
        self.train_seconds = 0.0
        self.uses_late_pipeline = False
        self._previous_seconds = 0.0  # The time used before this resumption.
        self._last_val_step, self._last_val_progress = -1, 0.0
        self._val_seconds: float | None = None
        self._recent_step_seconds: deque[float] = deque(maxlen=20)

        detector = get_detector(runner)
        patch_strided_convolutions(detector)
        use_float32_for_boxes(detector)
        if detector is runner.model:  # DistributedDataParallel has recorded the memory format.
            detector.to(memory_format=torch.channels_last)

    @property
    def completed_epochs(self) -> float:
        return self._iter / len(self.dataloader)

    @property
    def elapsed_seconds(self) -> float:
        return self._previous_seconds + time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        if self.minutes:
            return max(0.0, 60 * self.minutes - self.elapsed_seconds)
        return self.train_seconds / max(self._iter, 1) * (self._max_iters - self._iter)

    @property
    def saving_seconds(self) -> float:
        """The estimated time to write the checkpoints of one validation."""
        return self._parameter_count / _SAVED_PARAMETERS_PER_SECOND

    def count_validations(self, epochs: float) -> int:
        """Return the number of validations in a run of ``epochs``."""
        if isinstance(self._val_interval, int):
            return max(1, math.ceil(epochs / self._val_interval))
        return max(1, min(AUTO_VALIDATION_COUNT, math.ceil(epochs)))

    def state_dict(self) -> dict[str, Any]:
        return dict(
            step=self._iter,
            progress=self.progress,
            minutes=self.minutes,
            seconds_used=self.elapsed_seconds,
            train_seconds=self.train_seconds,
            validated=(self._last_val_step, self._last_val_progress),
            **self.dataloader.dataset.state_dict(),
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iter, self._epoch = state["step"], state["step"] // len(self.dataloader)
        self._previous_seconds, self.train_seconds = state["seconds_used"], state["train_seconds"]
        if not self.minutes:
            self.progress = min(1.0, self._iter / self._max_iters) if self._max_iters else 1.0
        elif self.minutes == state["minutes"]:
            self.progress = state["progress"]
        else:
            self.progress = min(1.0, self._previous_seconds / (60 * self.minutes))
        self._last_val_step, val_progress = state["validated"]
        self._last_val_progress = min(val_progress, self.progress)
        self.dataloader.dataset.load_state_dict(state)

    def schedule_validation(self) -> None:
        """Ensure that the loop validates again, even if no step remains."""
        self._last_val_step = -1

    def run(self) -> Any:
        if self._iter and (state := self.runner.message_hub.get_info(_STATE_KEY)):
            self.load_state_dict(state)  # `Runner.resume` restores only the counters.
        self.runner.call_hook("before_train")
        self._parameter_count = sum(tensor.numel() for tensor in self.runner.model.parameters())
        self._last_step_time = time.monotonic()
        while True:
            # The ranks' clocks differ, so rank 0 decides.
            if broadcast_from_rank_zero(self._is_validation_due()):
                self._run_validation()
            if self._is_finished():
                break
            self.run_epoch()
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self) -> None:
        self._update_dataset_stage()
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        start_index = self._iter % len(self.dataloader)  # Nonzero only after resuming.
        for index, batch in islice(enumerate(self.dataloader), start_index, None):
            self._seed_step()
            self.run_iter(index, batch)
            self._update_progress()
            self.runner.message_hub.update_info(_STATE_KEY, self.state_dict())
            self.runner.call_hook("after_step")
            if self._is_finished():
                break
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1

    @property
    def _step_seconds(self) -> float:
        """The shortest recent step. A mean would include loading kernels and starting workers."""
        return min(self._recent_step_seconds) if len(self._recent_step_seconds) > 1 else 0.0

    @property
    def _unreserved_seconds(self) -> float:
        return self.remaining_seconds - self.reserved_seconds

    def _seed_step(self) -> None:
        """Seed by step, so that dropout and proposal sampling are identical after resuming."""
        np.random.seed((self.runner.seed, self._iter, self.runner.rank))
        torch.manual_seed(np.random.randint(2**31))

    def _is_finished(self) -> bool:
        return self.progress >= 1 or self.stop_training

    def _update_progress(self) -> None:
        now = time.monotonic()
        duration, self._last_step_time = now - self._last_step_time, now
        self.train_seconds += duration
        self._recent_step_seconds.append(duration)
        if not self.minutes:
            self.progress = self._iter / self._max_iters
            return
        available = self._unreserved_seconds - self._estimate_finalization_seconds()
        available -= min(self._recent_step_seconds)
        if len(self._recent_step_seconds) == 1:  # Start-up time must not consume the warm-up.
            duration = min(duration, _MAX_FIRST_STEP_SECONDS)
        increment = (1 - self.progress) * duration / (duration + available) if available > 0 else 1
        self.progress = broadcast_from_rank_zero(min(self.progress + increment, 1.0))
        # These estimates serve MMEngine's log and `late_from="auto"`.
        self._max_iters = round(self._iter / self.progress)
        self._max_epochs = math.ceil(self._max_iters / len(self.dataloader))
        self._update_dataset_stage()

    def _estimate_finalization_seconds(self) -> float:
        """Return the time to reserve for the last validation, its checkpoints and the shutdown.

        Until a validation has been timed, each of its batches is assumed to take a training step.
        """
        batch_count = len(self.runner.val_dataloader.sampler) / get_batch_size(self.dataloader)
        estimate = 1 + batch_count * self._step_seconds + self.saving_seconds
        return _SHUTDOWN_SECONDS + 1.2 * (self._val_seconds or estimate)

    def _update_dataset_stage(self) -> None:
        # With `max_epochs` the switch is between epochs, so prefetching cannot change the result.
        progress = self.progress if self.minutes else (self._epoch + 1) / self._max_epochs
        late_from = self.late_from
        if isinstance(late_from, str):
            late_from = max(0.5, 1 - AUTO_NO_MOSAIC_EPOCHS / self._max_epochs)
        self.uses_late_pipeline = progress > late_from + 1e-9
        self.dataloader.dataset.set_stage(self._epoch, self.uses_late_pipeline)

    def _is_validation_due(self) -> bool:
        if self._iter == self._last_val_step or self.runner.val_loop is None:
            return False
        if self._is_finished() or self._iter == self.val_begin == 0:
            return True
        if self._iter % len(self.dataloader) or self._epoch < max(1, self.val_begin):
            return False
        if self.minutes and (self._unreserved_seconds < 3 * self._estimate_finalization_seconds()):
            return False
        if isinstance(self._val_interval, int):
            return self._epoch % self._val_interval == 0
        fraction = self.progress - self._last_val_progress
        if self.minutes and (self._val_seconds or 0) > 0.1 * fraction * 60 * self.minutes:
            return False
        last_index = _get_validation_interval_index(self._last_val_progress)
        return _get_validation_interval_index(self.progress) > last_index

    def _run_validation(self) -> None:
        start_time = time.monotonic()
        self._last_val_step, self._last_val_progress = self._iter, self.progress
        self.runner.val_loop.run()
        self._val_seconds = time.monotonic() - start_time


def get_budget_loop(runner: Runner) -> BudgetLoop:
    """Return the runner's training loop, for a hook that needs its ``progress``."""
    if not isinstance(loop := runner.train_loop, BudgetLoop):
        raise ConfigError(
            f"mmgdv's hooks need train_cfg.type='mmgdv.BudgetLoop'; got {type(loop).__name__}. "
            "Keep that type and change its max_epochs, or replace default_hooks as well."
        )
    return loop
