"""Shows the progress of a run, and records the history that its curves are plotted from."""

import math
from collections import defaultdict
from datetime import timedelta
from statistics import fmean

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmgdv.engine.loops import BudgetLoop, get_budget_loop
from mmgdv.errors import ConfigError
from mmgdv.evaluation.metric_aliases import METRIC_ALIASES
from mmgdv.registry import HOOKS
from mmgdv.utils.progress import ProgressBar

_MAX_CURVE_POINTS, _MIN_STEPS_PER_POINT = 200, 5


@HOOKS.register_module()
class ProgressHook(Hook):
    """Updates the progress bar and the history, and stops a run whose loss diverges.

    Attributes:
        history: The rows of the loss and validation curves.
    """

    def __init__(self) -> None:
        self.history: dict[str, list[dict[str, float]]] = {"loss": [], "val": []}
        self._pending_losses: dict[str, list[float]] = defaultdict(list)
        self._smoothed_loss = math.nan
        self._progress_bar: ProgressBar | None = None

    def before_train(self, runner: Runner) -> None:
        loop = get_budget_loop(runner)
        self._progress_bar, self._last_point_progress = ProgressBar(), loop.progress

    def close(self) -> None:
        if self._progress_bar:
            self._progress_bar.close()

    def after_train(self, runner: Runner) -> None:
        self.close()

    def after_train_iter(
        self, runner: Runner, outputs: dict[str, Tensor], **kwargs: object
    ) -> None:
        for name, value in outputs.items():
            self._pending_losses[name].append(value.item())
        loss, previous = self._pending_losses["loss"][-1], self._smoothed_loss
        if not math.isfinite(loss):
            raise ConfigError(
                f"The loss became {loss} at step {runner.iter + 1}. The checkpoints in "
                f"{runner.work_dir} precede that step. Lower optim_wrapper.optimizer.lr, "
                "or set optim_wrapper.precision=float32."
            )
        self._smoothed_loss = loss if math.isnan(previous) else 0.9 * previous + 0.1 * loss

    def after_step(self, runner: Runner) -> None:
        loop = get_budget_loop(runner)
        if loop.progress >= 1 or (
            loop.progress >= self._last_point_progress + 1 / _MAX_CURVE_POINTS
            and len(self._pending_losses["loss"]) >= _MIN_STEPS_PER_POINT
        ):
            self._add_loss_point(loop)
        self._show_status(loop, f"loss {self._smoothed_loss:.1f}")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self._progress_bar:  # `Runner.val` has no training loop.
            return
        loop = get_budget_loop(runner)
        row = {name: value for name, value in metrics.items() if name not in METRIC_ALIASES}
        self._add_loss_point(loop)
        self.history["val"].append(
            dict(epoch=loop.completed_epochs, seconds=loop.elapsed_seconds, **row)
        )
        scores = ", ".join(f"{name} {row[name]:.3f}" for name in ("AP50", "AP") if name in row)
        self._show_status(loop, f"val {scores}", always_log=True)

    def _add_loss_point(self, loop: BudgetLoop) -> None:
        """Append the mean of each loss since the previous point to the history."""
        if self._pending_losses:
            means = {name: fmean(values) for name, values in self._pending_losses.items()}
            self.history["loss"].append(dict(epoch=loop.completed_epochs, **means))
        self._pending_losses.clear()
        self._last_point_progress = loop.progress

    def _show_status(self, loop: BudgetLoop, metrics_text: str, always_log: bool = False) -> None:
        if self._progress_bar:
            remaining = timedelta(seconds=round(loop.remaining_seconds))
            status = f"epoch {loop.completed_epochs:.1f}, {metrics_text}, {remaining} left"
            self._progress_bar.update(loop.progress, status, always_log)
