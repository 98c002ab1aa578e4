"""Find power-line towers in satellite and aerial imagery.

Import this package before MMDetection or MMYOLO: it lets them run without a compiled MMCV.
PyTorch itself is loaded only when a function needs it.
"""

from typing import TYPE_CHECKING, Any

from mmgdv import compat
from mmgdv.compat.fast_import import import_without_gc
from mmgdv.errors import MMGDVError
from mmgdv.version import __version__

if TYPE_CHECKING:
    from mmgdv.apis.benchmark import benchmark
    from mmgdv.apis.check_data import check_data
    from mmgdv.apis.chip import chip
    from mmgdv.apis.compare import compare
    from mmgdv.apis.convert import convert
    from mmgdv.apis.demo import demo
    from mmgdv.apis.detect import detect
    from mmgdv.apis.export import export
    from mmgdv.apis.info import info
    from mmgdv.apis.lines import lines
    from mmgdv.apis.review import review
    from mmgdv.apis.test import test
    from mmgdv.apis.train import train

__all__ = [
    "MMGDVError",
    "__version__",
    "benchmark",
    "check_data",
    "chip",
    "compare",
    "convert",
    "demo",
    "detect",
    "export",
    "info",
    "lines",
    "review",
    "test",
    "train",
]

compat.install_patches()


def __getattr__(name: str) -> Any:
    """Import a public function from its module in `mmgdv.apis`, on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'mmgdv' has no attribute {name!r}")
    return getattr(import_without_gc(f"mmgdv.apis.{name}"), name)
