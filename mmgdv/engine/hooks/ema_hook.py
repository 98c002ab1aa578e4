"""The exponential moving average (EMA) of the weights, which is validated and saved."""

import math
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mmgdv.engine.components import get_detector
from mmgdv.registry import HOOKS


@HOOKS.register_module()
class EMAHook(Hook):
    """Averages the weights and the normalization statistics after each optimizer step.

    Its checkpoints under MMEngine's Runner have the averages as ``state_dict``, as those of
    MMEngine's hook do.

    Args:
        window: The averaging window as a fraction of the steps so far, which suits a run of any
            length. The decay is ``1 - 1 / max(1, window * step)``.
        ramp_steps: If set, YOLOv9's decay is used: ``max_decay * (1 - exp(-step / ramp_steps))``.
        max_decay: The upper bound of the decay.
    """

    def __init__(
        self, window: float = 0.05, ramp_steps: int | None = None, max_decay: float = 0.9999
    ) -> None:
        self.window, self.ramp_steps, self.max_decay = window, ramp_steps, max_decay
        self.step_count = 0
        self.averages: dict[str, Tensor] = {}

    @property
    def decay(self) -> float:
        if self.ramp_steps:
            return self.max_decay * (1 - math.exp(-self.step_count / self.ramp_steps))
        return min(self.max_decay, 1 - 1 / max(1, self.window * self.step_count))

    def before_train(self, runner: Runner) -> None:
        state = get_detector(runner).state_dict()
        self._sources = {key: value for key, value in state.items() if value.is_floating_point()}
        self.averages = {
            key: value.clone().copy_(self.averages.get(key, value))  # Set already if resumed.
            for key, value in self._sources.items()
        }

    @torch.no_grad()
    def after_train_iter(self, runner: Runner, **kwargs: object) -> None:
        if runner.optim_wrapper.pending_batches == 0:
            self.step_count += 1
            update = get_ema_multi_avg_fn(self.decay)
            update(list(self.averages.values()), list(self._sources.values()), self.step_count)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        weights = checkpoint["state_dict"]
        raw_weights = {key: weights[key] for key in self.averages}
        checkpoint["ema"] = dict(raw_weights=raw_weights, step_count=self.step_count)
        weights.update({key: value.cpu() for key, value in self.averages.items()})

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self.averages, self.step_count = {}, 0
        if runner._resume and (state := checkpoint.get("ema")):
            weights, self.step_count = checkpoint["state_dict"], state["step_count"]
            self.averages = {key: weights[key] for key in state["raw_weights"]}
            weights.update(state["raw_weights"])

    @torch.no_grad()
    def before_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        """Swap the model's weights with the averages. The call after the test swaps them back."""
        state = get_detector(runner).state_dict()
        for key, average in self.averages.items():
            self.averages[key] = state[key].clone()
            state[key].copy_(average)

    after_test_epoch = before_test_epoch
