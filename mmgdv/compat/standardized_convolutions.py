"""Keep the kernels of weight-standardized convolutions contiguous.

These layers flatten their kernels with ``view``, which fails in channels-last format.
"""

from typing import Any

from torch import nn


def patch_module(module: Any) -> None:
    def convert_tensors(self: nn.Conv2d, *args: Any, **kwargs: Any) -> nn.Conv2d:
        nn.Conv2d._apply(self, *args, **kwargs)
        self.weight.data = self.weight.data.contiguous()
        return self

    module.ConvWS2d._apply = module.ConvAWS2d._apply = convert_tensors
