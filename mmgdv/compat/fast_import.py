"""Import PyTorch and OpenMMLab with the garbage collector disabled.

They create about a million long-lived objects on import. The collector would scan those objects
repeatedly, and again for over a second at exit.
"""

import gc
import sys
from importlib import import_module
from types import ModuleType

_is_freeze_enabled = False


def enable_gc_freeze() -> None:
    """Make `import_without_gc` exclude all existing objects from later collections.

    Only the command line calls this function: a Python caller's objects must stay collectable.
    """
    global _is_freeze_enabled
    _is_freeze_enabled = True


def import_without_gc(name: str) -> ModuleType:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if _is_freeze_enabled and "triton" not in sys.modules:  # Triton would report leaks.
            gc.freeze()
        if was_enabled:
            gc.enable()
