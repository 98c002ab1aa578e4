"""Paths of the configs and pretrained models that are installed with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the two directories inside the package, and a checkout beside it.
_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
CONFIG_DIRECTORY = _ROOT / "configs"
PROJECT_DIRECTORY = _ROOT / "projects"
PRETRAINED_DIRECTORY = _PACKAGE / "pretrained"

# The detectors that the two papers compare.
BASELINE_NAMES = (
    *("faster_rcnn_r101", "cascade_rcnn_r101", "grid_rcnn_r101", "libra_rcnn_r101"),
    *("retinanet_r101", "free_anchor_r101", "fcos_r101", "fsaf_r101", "yolov3", "yolov4"),
    *("faster_rcnn_vgg16", "ssd512", "deformable_detr", "yolov5_s", "yolov7_tiny", "yolox_s"),
    *("yolov8_s", "yolov9_s", "yolov10_s", "yolo11_s", "gold_yolo_s", "tph_yolo_s", "lskf_like_s"),
)


def list_builtin_configs() -> dict[str, Path]:
    """Return each config's file by the name that commands accept for it."""
    files = sorted([*CONFIG_DIRECTORY.glob("*/*.py"), *PROJECT_DIRECTORY.glob("*/*.py")])
    return {file.stem: file for file in files if file.parent.name not in ("_base_", "studies")}


def list_builtin_studies() -> dict[str, Path]:
    files = [
        *CONFIG_DIRECTORY.glob("studies/*.py"),
        *sorted(PROJECT_DIRECTORY.glob("*/studies/*.py")),
    ]
    return {file.stem: file for file in files}


def list_pretrained_models() -> dict[str, Path]:
    """Return each trained model's checkpoint by the name that commands accept for it."""
    return {file.stem: file for file in sorted(PRETRAINED_DIRECTORY.glob("*.pth"))}
