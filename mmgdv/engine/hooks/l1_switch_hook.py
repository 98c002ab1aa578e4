"""Enables YOLOX's auxiliary box loss in the last part of a run."""

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmgdv.engine.components import get_detector
from mmgdv.engine.loops import get_budget_loop
from mmgdv.registry import HOOKS


@HOOKS.register_module()
class LateL1Hook(Hook):
    """Adds the L1 loss while mosaic augmentation is disabled.

    MMYOLO's ``YOLOXModeSwitchHook`` acts in only one epoch, which a resumed run may be past.
    """

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        head = get_detector(runner).bbox_head  # MMYOLO and MMDetection name the switch differently.
        head.use_bbox_aux = head.use_l1 = get_budget_loop(runner).uses_late_pipeline
