"""The checkpoint hooks of MMEngine's Runner and of `Trainer`, which read the same config."""

import time
from typing import TYPE_CHECKING, Any

from mmengine import hooks

from mmgdv.errors import ConfigError
from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.registry import HOOKS

if TYPE_CHECKING:
    from mmgdv.engine.trainer import Trainer

# MMEngine's options that `RunCheckpointHook` always satisfies, or that set ``best_by``.
_SATISFIED_OPTIONS = ("type", "_scope_", "save_best", "rule", "save_last")


@HOOKS.register_module()
class CheckpointHook(hooks.CheckpointHook):
    """MMEngine's hook, for which higher values of mmgdv's metrics are better.

    Args:
        every_seconds: Used only by `RunCheckpointHook`, which `Trainer` builds instead.
    """

    def __init__(self, every_seconds: float | None = None, **options: Any) -> None:
        super().__init__(**{"greater_keys": METRIC_NAMES, **options})


class RunCheckpointHook(hooks.Hook):
    """Writes ``best.pth``, ``last.pth`` and ``epoch_N.pth`` in mmgdv's format.

    Args:
        every_seconds: The time between writes of ``last.pth``, and so the most work that an
            interruption can lose. It is extended if saving would take over 5% of the time.
        interval: If positive, the number of epochs between writes of ``epoch_N.pth``.
        max_keep_ckpts: The number of ``epoch_N.pth`` files to keep, or -1 for all.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        every_seconds: float = 60.0,
        interval: int = -1,
        max_keep_ckpts: int = -1,
        **options: Any,
    ) -> None:
        for name, value in options.items():
            if name not in _SATISFIED_OPTIONS and (name, value) != ("by_epoch", True):
                raise ConfigError(
                    f"default_hooks.checkpoint.{name}={value!r} is not supported by mmgdv train. "
                    "Use every_seconds, interval, max_keep_ckpts or save_best."
                )
        self.every_seconds, self.interval = every_seconds, interval
        self.max_keep_ckpts = max_keep_ckpts

    def before_train(self, runner: Trainer) -> None:
        self._next_save_time = time.monotonic() + self.every_seconds

    def after_step(self, runner: Trainer) -> None:
        is_between_updates = runner.optim_wrapper.pending_batches == 0
        if is_between_updates and time.monotonic() >= self._next_save_time:
            self._save_last(runner)

    def after_train_epoch(self, runner: Trainer) -> None:
        epoch, directory = runner.epoch + 1, runner.output_directory
        if self.interval > 0 and epoch % self.interval == 0:
            runner.save_state(directory.get_epoch_path(epoch))
            if self.max_keep_ckpts > 0:
                expired_epoch = epoch - self.max_keep_ckpts * self.interval
                directory.get_epoch_path(expired_epoch).unlink(missing_ok=True)

    def after_val_epoch(self, runner: Trainer, metrics: object = None) -> None:
        # This order survives a kill in between, since resuming reads the best score from best.pth.
        runner.save_if_best()
        self._save_last(runner)

    def _save_last(self, runner: Trainer) -> None:
        start_time = time.monotonic()
        runner.save_state(runner.output_directory.last)
        now = time.monotonic()
        delay = self.every_seconds and max(self.every_seconds, 20 * (now - start_time))
        self._next_save_time = now + delay
