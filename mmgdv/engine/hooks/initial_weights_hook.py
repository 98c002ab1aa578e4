"""Loads a run's initial weights under MMEngine's Runner."""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmgdv.checkpoint.initial_weights import read_initial_weights
from mmgdv.checkpoint.load_model import load_initial_weights
from mmgdv.engine.components import get_detector
from mmgdv.registry import HOOKS


@HOOKS.register_module()
class InitialWeightsHook(Hook):
    """Loads ``load_from`` as ``--weights`` does, in place of MMEngine's loader.

    That loader resolves neither ``timm/`` nor shipped names, and converts no tensors.

    Args:
        source: The run's ``load_from``. MMEngine loads any other value itself.
    """

    priority = "HIGHEST"  # `EMAHook` copies the loaded weights.

    def __init__(self, source: str) -> None:
        self.source, self._is_pending = source, False

    def before_run(self, runner: Runner) -> None:
        if runner._load_from == self.source and not (runner._resume or runner._has_loaded):
            runner._has_loaded = self._is_pending = True

    def before_train(self, runner: Runner) -> None:
        if self._is_pending:
            weights = read_initial_weights(self.source, runner.cfg.load_backbone_only)
            for note in load_initial_weights(get_detector(runner), weights, runner.cfg.classes):
                runner.logger.info(note)
            self._is_pending = False

    before_val = before_test = before_train
