"""Reading a pickled ``nn.Module`` without importing or executing the classes that it references."""

from pathlib import Path

import torch
from torch import Tensor

from mmgdv.checkpoint.safe_load import PickleStub

# These limits end the traversal of a cyclic pickle. YOLOv9 has about 1,200 modules.
_MAX_MODULES = 100_000
_MAX_PREFIX_LENGTH = 1000


def list_unsafe_globals(file: Path) -> list[str]:
    """Return the classes and functions in the pickle that the restricted loader would reject."""
    try:
        return torch.serialization.get_unsafe_globals_in_checkpoint(file)
    except Exception:  # `read_checkpoint` reports an unreadable file.
        return []


def collect_modules(network: PickleStub) -> dict[str, PickleStub]:
    """Return every module of ``network`` by its state-dict prefix, such as ``model.0.``."""
    modules = [("", network)]
    for prefix, module in modules:
        children = module.state["_modules"].items()
        modules += [(f"{prefix}{name}.", child) for name, child in children if child is not None]
        if len(modules) > _MAX_MODULES or len(prefix) > _MAX_PREFIX_LENGTH:
            raise ValueError("it has too many layers")
    return dict(modules)


def build_state_dict(modules: dict[str, PickleStub]) -> dict[str, Tensor]:
    """Return the parameters and buffers of the result of `collect_modules`."""
    return {
        prefix + name: value.detach()
        for prefix, module in modules.items()
        for name, value in {**module.state["_parameters"], **module.state["_buffers"]}.items()
        if isinstance(value, Tensor)
    }
