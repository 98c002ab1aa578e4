"""Reading and writing checkpoints: MMEngine's layout, restricted to tensors and plain values.

docs/checkpoints.md specifies the format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.utils import apply_to
from torch import Tensor

from mmgdv.checkpoint.attachments import Attachments, append_attachments, read_attachments
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.checkpoint.safe_load import load_restricted
from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.config.safe_parser import parse_stored_config
from mmgdv.errors import CheckpointError
from mmgdv.utils.fileio import StrPath, open_atomic
from mmgdv.utils.versioning import to_record, wrap_metadata_errors

Weights = Mapping[str, Tensor]
"""A state dict."""

# A checkpoint from MMEngine's Runner pickles its logs with these globals. They load as stubs.
_LOG_GLOBALS = (
    "builtins.getattr",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
    *(
        f"mmengine.logging.history_buffer.HistoryBuffer.{name}"
        for name in ("min", "max", "mean", "current")
    ),
)


@dataclass
class Checkpoint:
    """The content of a checkpoint file.

    Attributes:
        file: The path that it was read from, and that `write` writes to.
        config_text: The config as Python source, or "" if the file has none.
        resume_state: The state that resuming needs. ``best.pth`` has none.
        attachments: The files that calibration added. Only ``best.pth`` has any.
    """

    file: Path
    weights: Weights
    classes: list[str]
    config_text: str
    metadata: ModelMetadata
    resume_state: dict[str, Any] | None = None
    attachments: Attachments = field(default_factory=dict)

    def parse_config(self) -> Config:
        """Parse the stored config without executing it."""
        config = parse_stored_config(self.config_text, self.file)
        if "model" not in config:
            raise CheckpointError(
                f"{self.file} contains no config. Pass the model's config with --config."
            )
        return config

    def write(self) -> None:
        """Write ``file`` atomically."""
        meta = dict(
            cfg=self.config_text,
            dataset_meta=dict(classes=tuple(self.classes), palette="random"),
            mmgdv=to_record(self.metadata),
        )
        content = dict(meta=meta, state_dict=dict(self.weights))
        if self.resume_state:  # The restricted loader rejects NumPy scalars.
            content["training"] = apply_to(
                self.resume_state, lambda value: isinstance(value, np.generic), np.generic.item
            )
        with open_atomic(self.file) as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # PyTorch masks the OSError of a full disk.
                raise error.__context__ or error from None
            if self.attachments:
                append_attachments(file, self.attachments)


def read_checkpoint(path: StrPath) -> Checkpoint:
    """Read an mmgdv checkpoint, an MMEngine checkpoint or a state dict, without executing code.

    Args:
        path: The file, a run's directory or the name of a pretrained model.
    """
    file = resolve_checkpoint_path(path)
    hint = "To import a YOLO checkpoint, run 'mmgdv train CONFIG --weights FILE --epochs 0'. "
    content = load_restricted(file, _LOG_GLOBALS, hint if file.suffix == ".pt" else "")
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
        raise CheckpointError(f"{file} contains no model weights. Pass a run's best.pth.")
    with wrap_metadata_errors(file):
        meta = content.get("meta", {})
        dataset_meta = {key.lower(): value for key, value in meta.get("dataset_meta", {}).items()}
        classes = dataset_meta.get("classes") or []
        return Checkpoint(
            file,
            {key.removeprefix("module."): tensor for key, tensor in weights.items()},
            [classes] if isinstance(classes, str) else list(map(str, classes)),
            str(meta.get("cfg", "")),
            ModelMetadata.from_record(meta.get("mmgdv"), file),
            content.get("training"),
            read_attachments(file),
        )
