"""Schedules the learning rate, the momenta and the gradient accumulation over a run."""

from collections.abc import Sequence
from typing import get_args

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmgdv.engine.loops import BudgetLoop, get_budget_loop
from mmgdv.errors import ConfigError
from mmgdv.optim.lr_schedule import DecayShape, compute_learning_rate, interpolate_linear
from mmgdv.registry import HOOKS

_NORM_WINDOW = 0.05  # BatchNorm's longest averaging window, as a fraction of the steps so far.


@HOOKS.register_module()
class ScheduleHook(Hook):
    """Warms up the learning rate, and decays it to ``final_factor`` times its peak.

    Args:
        shape: ``cosine``, ``linear`` or ``step``. The last ignores ``final_factor``.
        warmup: The length of the warm-up, as a fraction of the run.
        warmup_epochs: Its length in epochs, which replaces ``warmup``.
        warmup_steps: Its minimum length in steps, if ``warmup_epochs`` is set.
        warmup_bias_lr: The initial learning rate of biases, which replaces ``warmup_factor``.
        warmup_momentum: The initial momentum of SGD. By default the momentum is constant.
        warmup_factor: The fraction of the learning rate at which the warm-up starts.
        milestones: The fractions of the run at which ``step`` divides the learning rate by ten.
    """

    priority = "HIGHEST"  # The learning rate must be set before it is logged.

    def __init__(
        self,
        shape: DecayShape = "cosine",
        final_factor: float = 0.01,
        warmup: float = 0.05,
        warmup_epochs: float | None = None,
        warmup_steps: int = 1,
        warmup_bias_lr: float | None = None,
        warmup_momentum: float | None = None,
        warmup_factor: float = 0.0,
        milestones: Sequence[float] = (),
    ) -> None:
        if shape not in get_args(DecayShape):
            raise ConfigError(
                f"ScheduleHook's shape must be cosine, linear or step; got {shape!r}."
            )
        self.shape, self.final_factor = shape, final_factor
        self.warmup, self.warmup_epochs, self.warmup_steps = warmup, warmup_epochs, warmup_steps
        self.warmup_bias_lr, self.warmup_momentum = warmup_bias_lr, warmup_momentum
        self.warmup_factor, self.milestones = warmup_factor, milestones

    def before_train(self, runner: Runner) -> None:
        for group in runner.optim_wrapper.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self._norm_momenta = {
            module: module.momentum
            for module in runner.model.modules()
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm) and module.momentum
        }

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        loop, wrapper = get_budget_loop(runner), runner.optim_wrapper
        warmup_progress = self._get_warmup_progress(loop)
        for group in wrapper.param_groups:
            group["lr"] = compute_learning_rate(
                group["initial_lr"],
                loop.progress,
                warmup_progress,
                shape=self.shape,
                final_factor=self.final_factor,
                milestones=self.milestones,
                warmup_factor=self.warmup_factor,
                warmup_start_lr=self.warmup_bias_lr if group.get("biases") else None,
            )
            if self.warmup_momentum is not None and "momentum" in group:
                group["momentum"] = interpolate_linear(
                    self.warmup_momentum, wrapper.defaults["momentum"], warmup_progress
                )
        accumulation = interpolate_linear(1, wrapper.full_accumulation, warmup_progress)
        wrapper.accumulation = round(accumulation)
        if not runner.cfg.get("load_from"):
            self._update_norm_momenta(runner.iter + 1)

    def _update_norm_momenta(self, step: int) -> None:
        """Raise BatchNorm's momentum, so that its statistics follow the changing early weights."""
        min_momentum = min(1.0, 1 / (_NORM_WINDOW * step))
        for norm, default_momentum in self._norm_momenta.items():
            if norm.momentum != (momentum := max(default_momentum, min_momentum)):
                norm.momentum = momentum

    def _get_warmup_progress(self, loop: BudgetLoop) -> float:
        """Return the completed fraction of the warm-up, in [0, 1]."""
        if self.warmup_epochs is not None:
            step_count = max(self.warmup_epochs * len(loop.dataloader), self.warmup_steps)
            return min(1.0, loop.iter / step_count)
        progress = loop.progress if loop.minutes else (loop.iter + 1) / loop.max_iters
        return min(1.0, progress / self.warmup) if self.warmup else 1.0
