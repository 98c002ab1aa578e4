"""Provide ``mmcv._ext``, the compiled ops that the wrappers in ``mmcv-lite`` import.

The substitute module implements the variants of NMS, and raises an error for any other op. A
compiled MMCV precedes it on ``sys.meta_path`` and is used unchanged.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from mmgdv.errors import ConfigError


class _SubstituteOps(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)

        def run_op(*args: object, **kwargs: object) -> object:
            if name not in ("nms", "nms_match", "softnms"):
                raise build_missing_op_error(name)
            return getattr(import_module("mmgdv.compat.nms"), name)(*args, **kwargs)

        return run_op


class _OpsFinder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname == "mmcv._ext" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _SubstituteOps(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing: `_SubstituteOps` defines all attributes."""


def build_missing_op_error(name: str) -> ConfigError:
    return ConfigError(
        f"This model needs MMCV's compiled op '{name}', which is not in mmcv-lite. "
        "Use another layer, or replace mmcv-lite with a compiled mmcv 2.0.1."
    )


def is_compiled() -> bool:
    return not isinstance(import_module("mmcv._ext"), _SubstituteOps)


def install_finder() -> None:
    sys.meta_path.append(_OpsFinder())
