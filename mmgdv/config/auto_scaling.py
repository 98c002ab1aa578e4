"""The rules that scale a run to its dataset, which docs/training.md states.

Each rule replaces only a value that the config leaves as "auto", unless its docstring says
otherwise.
"""

import math

from mmengine.config import Config
from mmengine.dist import get_world_size

from mmgdv.config.nodes import ConfigNode, iter_nodes
from mmgdv.errors import ConfigError
from mmgdv.evaluation.metrics import compute_max_detections
from mmgdv.registry import AUTO
from mmgdv.utils.image import STRIDE_PX

MAX_BATCH_PIXELS = 16 * 512**2
BASE_BATCH_SIZE, BASE_LR = 8, 0.002
MIN_EPOCHS, MIN_STEPS = 100, 1500
MIN_CROP_PX, CROP_PERCENTILE = 128, 90


def resolve_schedule(config: Config, image_count: int) -> None:
    """Resolve the batch size, the gradient accumulation, the learning rate and the epoch count."""
    config.processes = get_world_size()
    images_per_step = _resolve_batch_size(config, image_count)
    _resolve_learning_rate(config, images_per_step)
    if config.train_cfg.get("max_epochs") == AUTO:
        min_images = config.get("least_steps", MIN_STEPS) * images_per_step
        config.train_cfg.max_epochs = max(MIN_EPOCHS, math.ceil(min_images / image_count))


def resolve_crop_size(config: Config, object_size_px: float) -> None:
    """Set ``crop_px`` to 1.5 times ``object_size_px``, within `MIN_CROP_PX` and the input size."""
    crop_px = max(MIN_CROP_PX, STRIDE_PX * math.ceil(1.5 * object_size_px / STRIDE_PX))
    for node in iter_nodes(config.train_dataloader):
        if node.get("crop_px") == AUTO:
            node["crop_px"] = min(crop_px, config.input_size)


def resolve_loss_weights(config: Config, class_count: int) -> None:
    """Scale YOLOv5's three loss weights, whose defaults assume 80 classes, 640 px and 3 levels."""
    head = config.model.get("bbox_head", {})
    weights = dict(
        loss_bbox=0.05, loss_cls=0.5 * class_count / 80, loss_obj=(config.input_size / 640) ** 2
    )
    for name, weight in weights.items():
        if head.get(name, {}).get("loss_weight") == AUTO:
            head[name]["loss_weight"] = weight * 3 / len(head["obj_level_weights"])


def adjust_max_detections(model: ConfigNode, max_object_count: int, class_count: int) -> None:
    """Raise each explicit ``max_per_img`` to cover an image with ``max_object_count`` objects."""
    for node in iter_nodes(model.get("test_cfg")):
        if "max_per_img" in node:
            node["max_per_img"] = compute_max_detections(max_object_count, node["max_per_img"])
            if query_count := model.get(
                "num_queries"
            ):  # DETR has one candidate per query and class.
                node["max_per_img"] = min(node["max_per_img"], query_count * class_count)


def _resolve_batch_size(config: Config, image_count: int) -> int:
    """Return the number of images per optimizer step, summed over all processes."""
    loader, wrapper = config.train_dataloader, config.optim_wrapper
    accumulation, process_count = 1, config.processes
    if loader.batch_size == AUTO:
        # A small dataset benefits more from many steps than from low-variance gradients.
        total = min(image_count, 4 if image_count < 64 else 8 if image_count < 2000 else 16)
        per_process = max(total // process_count, min(2, image_count))
        accumulation = math.ceil(per_process * config.input_size**2 / MAX_BATCH_PIXELS)
        loader.batch_size = max(1, round(per_process / accumulation))
    if not (isinstance(loader.batch_size, int) and loader.batch_size > 0):
        raise ConfigError(f"batch_size must be a positive integer; got {loader.batch_size!r}.")
    loader.batch_size = min(loader.batch_size, math.ceil(image_count / process_count))
    if wrapper.get("accumulative_counts") == AUTO:
        wrapper.accumulative_counts = accumulation
    return loader.batch_size * wrapper.get("accumulative_counts", 1) * process_count


def _resolve_learning_rate(config: Config, images_per_step: int) -> None:
    optimizer, scaling = config.optim_wrapper.optimizer, config.get("auto_scale_lr") or {}
    if optimizer.get("lr") == AUTO:
        reference_lr = config.get("reference_lr", BASE_LR)
        optimizer.lr = round(reference_lr * math.sqrt(images_per_step / BASE_BATCH_SIZE), 6)
        config.pop("auto_scale_lr", None)
    elif scaling.get("enable") and "base_batch_size" not in scaling:
        raise ConfigError(
            "--auto-scale-lr requires auto_scale_lr.base_batch_size in the config. "
            "Set that key, or set optim_wrapper.optimizer.lr=auto."
        )
