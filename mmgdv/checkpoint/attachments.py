"""The files that calibration adds to a checkpoint's zip archive, readable without PyTorch."""

import zipfile
from pathlib import Path
from typing import BinaryIO

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.errors import CheckpointError

METADATA_FILE = "card.json"
SCREENER_FILE = "screener.onnx"
FLOAT_GRAPH_FILE = "float.onnx"
INT8_GRAPH_FILE = "int8.xml"
INT8_WEIGHTS_FILE = "int8.bin"

# An export stores the first two files as ONNX metadata properties with these keys.
ONNX_METADATA_KEY = "mmgdv"
ONNX_SCREENER_KEY = "mmgdv_screener"

MAX_ATTACHMENT_BYTES = 1 << 30
_DIRECTORY = "/mmgdv/"

Attachments = dict[str, bytes]
"""The content of each attached file, by its name."""


def append_attachments(checkpoint: BinaryIO, attachments: Attachments) -> None:
    """Add files to the zip archive that ``torch.save`` has written. PyTorch ignores them."""
    with zipfile.ZipFile(checkpoint, "a") as archive:
        root = archive.namelist()[0].partition("/")[0]
        for name, content in attachments.items():
            archive.writestr(zipfile.ZipInfo(f"{root}{_DIRECTORY}{name}"), content)


def read_attachments(checkpoint: Path) -> Attachments:
    """Return a checkpoint's attachments. A file that is not a zip archive has none."""
    if not zipfile.is_zipfile(checkpoint):
        return {}
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            entries = [entry for entry in archive.infolist() if _DIRECTORY in entry.filename]
            if sum(entry.file_size for entry in entries) > MAX_ATTACHMENT_BYTES:
                raise ValueError(f"its attachments exceed {MAX_ATTACHMENT_BYTES:,} bytes")
            return {
                entry.filename.partition(_DIRECTORY)[2]: archive.read(entry) for entry in entries
            }
    except (zipfile.BadZipFile, EOFError, OSError, ValueError) as error:
        raise CheckpointError(f"{checkpoint} is corrupt ({error}). Copy it again.") from error


def read_inference_metadata(attachments: Attachments, file: Path) -> InferenceMetadata | None:
    """Return the metadata that calibration attached to ``file``, or None if it is uncalibrated."""
    text = attachments.get(METADATA_FILE)
    return None if text is None else InferenceMetadata.from_json(text, file)
