"""mmgdv's hooks, which also run under MMEngine's Runner.

Besides MMEngine's hook methods, `BudgetLoop` calls ``after_step`` once its step count and progress
include the latest step.
"""

from mmgdv.engine.hooks.checkpoint_hook import CheckpointHook, RunCheckpointHook
from mmgdv.engine.hooks.ema_hook import EMAHook
from mmgdv.engine.hooks.hard_negative_hook import HardNegativeHook
from mmgdv.engine.hooks.initial_weights_hook import InitialWeightsHook
from mmgdv.engine.hooks.l1_switch_hook import LateL1Hook
from mmgdv.engine.hooks.param_scheduler_hook import ScheduleHook
from mmgdv.engine.hooks.progress_hook import ProgressHook
from mmgdv.engine.hooks.soft_target_hook import SoftTargetHook

__all__ = [
    "CheckpointHook",
    "EMAHook",
    "HardNegativeHook",
    "InitialWeightsHook",
    "LateL1Hook",
    "ProgressHook",
    "RunCheckpointHook",
    "ScheduleHook",
    "SoftTargetHook",
]
