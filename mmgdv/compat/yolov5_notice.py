"""Log at debug level the notice that MMYOLO's YOLOv5 head prints when it has one class."""

import logging
from functools import partial
from typing import Any


def patch_module(module: Any) -> None:
    module.print_log = partial(module.print_log, logger="current", level=logging.DEBUG)
