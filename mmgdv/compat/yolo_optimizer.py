"""Make MMYOLO's optimizer constructor include every trainable parameter.

It collects only parameters named ``weight`` or ``bias``, so others, such as GPA's residual scale,
would never be trained. The patch adds them as a parameter group without weight decay.
"""

from typing import Any


def patch_module(module: Any) -> None:
    upstream = module.YOLOv5OptimizerConstructor.__call__

    def build_optim_wrapper(self: Any, model: Any) -> Any:
        wrapper = upstream(self, model)
        included_ids = {id(p) for group in wrapper.optimizer.param_groups for p in group["params"]}
        omitted = [p for p in model.parameters() if p.requires_grad and id(p) not in included_ids]
        if omitted:
            wrapper.optimizer.add_param_group({"params": omitted, "weight_decay": 0.0})
        return wrapper

    module.YOLOv5OptimizerConstructor.__call__ = build_optim_wrapper
