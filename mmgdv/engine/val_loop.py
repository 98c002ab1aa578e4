"""The validation loop, and the fused model that it evaluates."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.dist import all_reduce_params
from mmengine.runner import Runner, ValLoop

from mmgdv.checkpoint.format import Weights
from mmgdv.deploy.merge import merge
from mmgdv.engine.components import find_hook, get_detector
from mmgdv.engine.hooks.ema_hook import EMAHook
from mmgdv.registry import LOOPS


@LOOPS.register_module()
class MergedValLoop(ValLoop):
    """Validates the fused model with the EMA weights, exactly as ``mmgdv test`` would."""

    def run(self) -> dict[str, float]:
        self.runner.call_hook("before_val")
        self.runner.call_hook("before_val_epoch")
        with use_fused_model(self.runner):  # A checkpoint hook must not see the fused model.
            for index, batch in enumerate(self.dataloader):
                self.run_iter(index, batch)
        metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
        self.runner.call_hook("after_val_epoch", metrics=metrics)
        self.runner.call_hook("after_val")
        return metrics


@contextmanager
def use_fused_model(runner: Runner, weights: Weights | None = None) -> Iterator[None]:
    """Replace ``runner.model`` with a fused copy that has ``weights``, or else the EMA weights."""
    detector, ema = get_detector(runner), find_hook(runner, EMAHook)
    state, averages = detector.state_dict(), ema.averages if ema else {}
    if runner.distributed:  # Without SyncBN, the ranks differ in their BatchNorm statistics.
        buffers = [item[key] for item in (state, averages) for key in item if ".running_" in key]
        all_reduce_params(buffers, op="mean")
    training_model = runner.model
    runner.model = merge(detector, weights=weights or {**state, **averages})
    try:
        yield
    finally:
        runner.model = training_model
