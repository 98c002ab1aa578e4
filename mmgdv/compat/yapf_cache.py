"""Write yapf's grammar cache atomically.

yapf, which MMEngine imports, renames the file before flushing it. A process that starts at the
same time, as under ``torchrun``, can then read a truncated file and fail to import yapf.
"""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmgdv.errors import OutputError
from mmgdv.utils.fileio import open_atomic


def patch_module(module: Any) -> None:
    def dump(self: Any, filename: str) -> None:
        with suppress(OutputError), open_atomic(Path(filename)) as file:  # The cache is optional.
            pickle.dump(vars(self), file)

    module.Grammar.dump = dump
