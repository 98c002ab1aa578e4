"""Accept the options of Cascade RPN's stand-alone config, which was written for MMDetection 2.

It omits ``num_classes``, and passes ``sampling``, which ``train_cfg`` has replaced.
"""

from typing import Any


def patch_module(module: Any) -> None:
    upstream = module.CascadeRPNHead.__init__

    def initialize(self: Any, stages: Any, num_classes: int = 1, **options: Any) -> None:
        for stage in stages:
            stage.pop("sampling", None)
        upstream(self, stages=stages, num_classes=num_classes, **options)

    module.CascadeRPNHead.__init__ = initialize
