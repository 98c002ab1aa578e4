"""Rescales the image sizes in a config, and fits the input size to what its model accepts."""

import math
from collections.abc import Callable
from typing import Any

from mmengine.config import Config, ConfigDict

from mmgdv.config.nodes import DATALOADER_KEYS, ConfigNode, get_type_name, iter_nodes
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO
from mmgdv.utils.image import MIN_INPUT_PX, STRIDE_PX

_SIZE_KEYS = ("scale", "img_scale", "size", "crop_size", "scales", "width", "height")
_MIN_SSD_PX = 288  # Its last convolutions shrink their input.
_P6_STRIDES = [8, 16, 32, 64]  # The neck of such a model upsamples each level by exactly 2.
_PIXELS_PER_QUERY = 48  # Feature maps of strides 8 to 64 have one cell per 48 pixels in total.


def rescale_image_sizes(config: Config, size: int) -> None:
    """Make the test images ``size`` px square, and scale every other size by the same factor.

    A rectangle becomes a square of its shorter side, which is what it limits a square image to.
    """
    roots = [config.get(key) for key in reversed(DATALOADER_KEYS)]
    nodes = list(iter_nodes([*roots, config.model.get("data_preprocessor")]))
    fields = [(node, key) for node in nodes for key in _SIZE_KEYS if _get_side(node.get(key))]
    reference = next((_get_side(node[key]) for node, key in fields), None)
    min_px = min(size, _get_min_side(config.model))

    def rescale(side: float) -> int:
        return max(min_px, STRIDE_PX * round(side * size / (reference or side) / STRIDE_PX))

    for node, key in fields:
        is_range = node.get("crop_type") == "absolute_range"
        node[key] = tuple(map(rescale, node[key])) if is_range else _map_sizes(node[key], rescale)
    for node in nodes:
        if isinstance(border := node.get("border"), tuple | list) and any(border):
            node["border"] = (-rescale(-2 * max(border)) // 2,) * 2  # Crops a mosaic to half.
        if sides := node.get("random_size_range"):
            factor = size / (reference or sum(sides) / 2)
            node["random_size_range"] = tuple(max(min_px, round(s * factor)) for s in sides)
    _pad_for_queries(config)


def get_explicit_input_size(config: Config) -> Any:
    """Return ``input_size``, or "auto" if the config has none or only an upstream variable.

    SSD's and YOLOv3's configs use that name for their own test size, such as 300 or (320, 320).
    """
    size = config.get("input_size", AUTO)
    is_valid = isinstance(size, int) and size % STRIDE_PX == 0
    nodes = iter_nodes([config.model, config.get("test_pipeline")])
    is_upstream = any(size in (node.get("input_size"), node.get("scale")) for node in nodes)
    return AUTO if size and is_upstream and not is_valid else size


def fit_input_size(config: Config, default: int) -> int:
    """Return ``default``, raised to a size that the model accepts. Check an explicit size."""
    model = config.model
    is_p6 = any(list(node.get("strides") or ()) == _P6_STRIDES for node in iter_nodes(model))
    divisor = _P6_STRIDES[-1] if is_p6 else STRIDE_PX
    min_px = _round_up(_get_min_side(model), divisor)
    size = get_explicit_input_size(config)
    if isinstance(size, int) and (size < min_px or size % divisor):
        raise ConfigError(
            f"input_size must be a multiple of {divisor} and at least {min_px} for the model of "
            f"{config.filename}; got {size}."
        )
    return max(min_px, _round_up(default, divisor))


def _pad_for_queries(config: Config) -> None:
    """Pad each image to the area from which a two-stage DETR can select all of its queries."""
    if side := _get_min_query_side(config.model):
        for key in filter(config.get, DATALOADER_KEYS):
            padding = ConfigDict(type="mmdet.Pad", size=(side, side))
            if padding not in (pipeline := config[key].dataset.get("pipeline", [])):
                pipeline.insert(-1, padding)


def _get_min_side(model: ConfigNode) -> int:
    """Return the side of the smallest image that ``model`` can train on, in pixels."""
    sides: list[float] = [MIN_INPUT_PX, _get_min_query_side(model)]
    uses_initial_assigner = (model.get("train_cfg") or {}).get("initial_epoch") != 0
    for node in iter_nodes(model):
        if get_type_name(node) == "SSDVGG":
            sides.append(_MIN_SSD_PX)
        elif node.get("sac"):  # A switchable atrous convolution reflects 2 cells at each edge.
            sides.append(3 * STRIDE_PX)
        elif get_type_name(node) == "BatchATSSAssigner" and uses_initial_assigner:
            sides.append(STRIDE_PX * math.sqrt(node.get("topk", 9)))  # cells of each level
    return _round_up(max(sides), STRIDE_PX)


def _get_min_query_side(model: ConfigNode) -> int:
    if not model.get("as_two_stage"):
        return 0
    query_count = model.get("num_queries", 100) * model.get("dense_topk_ratio", 1)
    return _round_up(math.sqrt(query_count * _PIXELS_PER_QUERY), STRIDE_PX)


def _round_up(value: float, divisor: int) -> int:
    return divisor * math.ceil(value / divisor)


def _get_side(value: Any) -> int | None:
    """Return the shorter side of a size in pixels, or of the first in a list; else None."""
    match value:
        case int(side) | [[int(), int()] as side, *_] | ([int(), int()] as side):
            side_px = side if isinstance(side, int) else min(side)
            return side_px if side_px >= STRIDE_PX else None  # A smaller value is a factor.
    return None


def _map_sizes(value: Any, rescale: Callable[[float], int]) -> Any:
    if isinstance(value, int):
        return rescale(value)
    if isinstance(value[0], int):
        return (rescale(min(value)),) * 2
    return [_map_sizes(item, rescale) for item in value]
