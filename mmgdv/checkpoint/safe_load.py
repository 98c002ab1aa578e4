"""Loading a weights file without executing any code in it."""

import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from mmgdv.errors import CheckpointError

_LEGACY_HEADER = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)


class PickleStub:
    """An inert replacement for a class or function that a pickle references.

    Attributes:
        name: The qualified name of the replaced global.
        state: The pickled state of the instance.
    """

    name = ""
    state: Any = None

    def __init__(self, *args: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state


def load_restricted(file: Path, stubbed_globals: Iterable[str], hint: str = "") -> Any:
    """Load the tensors and plain values of a ``torch.save`` or safetensors file.

    Args:
        stubbed_globals: The qualified names to load as `PickleStub`. Any other is rejected.
        hint: A sentence to add to the error for a rejected global.
    """
    if not file.is_file():
        raise CheckpointError(f"{file} is not a file. Pass a checkpoint, such as a run's best.pth.")
    stubs: list[Any] = [(PickleStub, "mmgdv.PickleStub")]
    for name in stubbed_globals:  # dill pickles a type as a call that returns the type.
        stub = type("PickleStub", (PickleStub,), {"name": name})
        stubs.append(((lambda _: PickleStub) if name == "dill._dill._load_type" else stub, name))
    corrupt_message = f"{file} is truncated, corrupt or not a checkpoint. Copy it again."
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals(stubs):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        with file.open("rb") as stream:
            header = stream.read(len(_LEGACY_HEADER))
        if header == _LEGACY_HEADER:
            raise CheckpointError(
                f"{file} is in the format of PyTorch before 1.6, and cannot be loaded safely. If "
                "you trust it, load it with weights_only=False and save its state_dict again."
            ) from error
        if not header:
            raise CheckpointError(corrupt_message) from error
        raise CheckpointError(
            f"{file} contains objects other than tensors and plain data, or is not a checkpoint. "
            f"Nothing in it was run. {hint}If you trust it, save only its state_dict to a new file."
        ) from error
    except PermissionError as error:
        raise CheckpointError(f"Cannot read {file}: {error.strerror}.") from error
    except Exception as error:  # A corrupt archive raises many exception types.
        raise CheckpointError(corrupt_message) from error
