"""``mmgdv export``: an ONNX file for QGIS's Deepness plugin, ``detect`` and other runtimes."""

from collections.abc import Sequence
from pathlib import Path

from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.deploy.export_file import write_export
from mmgdv.deploy.inference_model import restore_model
from mmgdv.deploy.onnx_export import can_export
from mmgdv.errors import CheckpointError, OutputError
from mmgdv.utils.fileio import StrPath, reject_existing, validate_output_paths


def export(
    checkpoint: StrPath, out: StrPath, *, overwrite: bool = False, imports: Sequence[str] = ()
) -> Path:
    """Write a checkpoint's fused model and its metadata to an ONNX file, and return the path.

    Args:
        checkpoint: A checkpoint, a run's directory or a pretrained model's name.
        out: The output path, which must end in ``.onnx``.
        overwrite: Whether to replace ``out`` if it exists.
        imports: The modules that register custom blocks.
    """
    file, out = resolve_checkpoint_path(checkpoint), Path(out)
    if out.suffix.lower() != ".onnx":
        raise OutputError(f"--out must end in .onnx; got {out}.")
    validate_output_paths([file], out)
    reject_existing(out, overwrite=overwrite)
    restored = restore_model(file, imports)
    if not can_export(restored.model):
        raise CheckpointError(
            f"{file} is a {restored.metadata.name}, which cannot be exported: only the heads of "
            "YOLOv8 to YOLO11 are supported. Pass the checkpoint to 'mmgdv detect' instead."
        )
    write_export(restored, out)
    return out
