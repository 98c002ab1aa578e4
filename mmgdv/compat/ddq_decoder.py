"""Keep the head's auxiliary branches out of the state dict of DDQ's decoder.

DDQ assigns them to the decoder in each training step, so its checkpoints would have more keys than
a new model. The patch stores them as a plain attribute rather than as a submodule.
"""

from typing import Any

from torch import nn


def patch_module(module: Any) -> None:
    def set_attribute(self: nn.Module, name: str, value: Any) -> None:
        base = object if name == "aux_reg_branches" else nn.Module
        base.__setattr__(self, name, value)

    module.DDQTransformerDecoder.__setattr__ = set_attribute
