"""Chooses the ground resolution at which a run sees its images. docs/plus.md states the rules."""

import math

import numpy as np
from mmengine.config import Config

from mmgdv.config.initial_model import InitialModel
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_dataloader_nodes
from mmgdv.datasets.scale import ImageScale
from mmgdv.datasets.sizes import round_input_size
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.errors import DataError
from mmgdv.registry import AUTO

_SCALED_TRANSFORMS = ("CropAroundObjects", "ResizeToResolution")
_MAX_INHERITED_SCALE_FACTOR = 4.0
_MIN_LIMIT_RATIO = 1.5
_MAX_BOX_FRACTION = 0.8  # Of the head's regression range; the rest is for scale augmentation.


def select_gsd(
    config: Config, statistics: DatasetStatistics, initial: InitialModel | None
) -> float | None:
    """Return the reference resolution of the training images, in metres per pixel.

    In order of precedence, it is ``--gsd``, the 90th percentile of the images' resolutions, that
    of ``initial`` weights whose run included some of these images, and that of the dataset.
    """
    if config.get("gsd_m"):
        return config.gsd_m
    if recorded := [image.gsd_m for image in statistics.images if image.gsd_m]:
        return float(np.percentile(recorded, 90, method="lower"))
    return (initial.gsd_m if initial and initial.overlaps_dataset else None) or statistics.gsd_m


def resolve_image_scale(
    config: Config,
    statistics: DatasetStatistics,
    gsd_m: float | None,
    initial: InitialModel | None,
) -> None:
    """Resolve ``input_size`` and the transforms' scale, if the config uses a fixed resolution."""
    if initial and initial.is_resumed:
        _restore_image_scale(config, initial.config)
    transforms = _find_scaled_transforms(config)
    if "ResizeToResolution" not in map(get_type_name, transforms):
        return
    unit_scale = ImageScale(1, 1, gsd_m)
    sides_px = [
        max(image.size) * unit_scale.get_factor(image.size, image.gsd_m)
        for image in statistics.images
    ]
    image_px = max(1, round(np.percentile(sides_px, 90, method="lower")))
    if config.get("input_size", AUTO) == AUTO:
        max_box_px = statistics.scale_box_dimensions(unit_scale).max()
        max_factor = _MAX_BOX_FRACTION * _get_box_range_px(config) / max_box_px
        config.input_size = round_input_size(image_px)
        inherited_factor = _get_inherited_scale_factor(initial, gsd_m)
        if inherited_factor or config.input_size / image_px > max_factor:
            factor = min(max_factor, inherited_factor or math.inf)
            config.input_size = round_input_size(image_px * factor)
            image_px = round(config.input_size / factor)
    for node in transforms:
        for key, value in dict(image_px=image_px, gsd_m=gsd_m).items():
            if node.get(key, AUTO) == AUTO:
                node[key] = value


def get_image_scale(config: Config) -> ImageScale:
    """Return the test-time scale of a config whose "auto" values are resolved."""
    node = next(reversed(_find_scaled_transforms(config)), {})
    return ImageScale(config.input_size, node.get("image_px"), node.get("gsd_m"))


def adjust_resolution_limits(config: Config, gsd_m: float | None) -> None:
    """Restrict ``max_gsd_m`` to the run's classes, and raise each limit to 1.5 * ``gsd_m``."""
    if limits := config.get("max_gsd_m"):
        config.max_gsd_m = {
            name: max(limit_m, _MIN_LIMIT_RATIO * (gsd_m or 0))
            for name, limit_m in limits.items()
            if name in config.classes
        }


def validate_box_sizes(config: Config, statistics: DatasetStatistics, scale: ImageScale) -> None:
    """Reject a box beyond the head's regression range, whose targets would be clamped."""
    range_px, sides_px = _get_box_range_px(config), statistics.scale_box_dimensions(scale).max(1)
    if sides_px[index := sides_px.argmax()] > range_px:
        image = statistics.images[statistics.get_box_image_indices()[index]]
        raise DataError(
            f"{image.path} has a box of {sides_px[index]:.0f} px at input_size={scale.input_px}, "
            f"but the model regresses boxes of at most {range_px:.0f} px. Lower input_size, or "
            "set it to auto."
        )


def _restore_image_scale(config: Config, stored: Config) -> None:
    """Keep the scale of the resumed run, which may have inherited it from its initial weights."""
    if (scale := get_image_scale(stored)).image_px and config.get("input_size", AUTO) == AUTO:
        config.input_size = scale.input_px
        for node in _find_scaled_transforms(config):
            if node.get("image_px", AUTO) == AUTO:
                node["image_px"] = scale.image_px


def _find_scaled_transforms(config: Config) -> list[ConfigNode]:
    nodes = iter_dataloader_nodes(config)
    return [node for node in nodes if get_type_name(node) in _SCALED_TRANSFORMS]


def _get_box_range_px(config: Config) -> float:
    """Return the longest box side that the head can regress, in network input pixels."""
    head = config.model.get("bbox_head", {})
    if get_type_name(module := head.get("head_module", {})) != "LightHeadModule":
        return math.inf
    return 2 * (module.get("reg_max", 16) - 1) * max(head["prior_generator"]["strides"])


def _get_inherited_scale_factor(initial: InitialModel | None, gsd_m: float | None) -> float | None:
    """Return the factor that resizes images of ``gsd_m`` to the resolution ``initial`` learned."""
    if not (initial and initial.gsd_m and initial.input_size and initial.image_size and gsd_m):
        return None
    factor = gsd_m / initial.gsd_m * initial.input_size / initial.image_size
    is_in_range = 1 / _MAX_INHERITED_SCALE_FACTOR <= factor <= _MAX_INHERITED_SCALE_FACTOR
    return factor if is_in_range else None
