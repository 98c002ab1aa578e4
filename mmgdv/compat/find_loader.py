"""Replace ``pkgutil.find_loader``, which Python 3.14 removed.

MMEngine calls it to check for MMCV's compiled ops.
"""

from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any


def patch_module(module: Any) -> None:
    module.pkgutil = SimpleNamespace(find_loader=find_spec)
