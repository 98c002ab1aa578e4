"""Resolves "auto" anchor sizes from the initial weights' config, or else from the dataset."""

from mmengine.config import Config

from mmgdv.config.classes import find_shared_classes
from mmgdv.config.initial_model import InitialModel
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.datasets.scale import ImageScale
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.models.task_modules.anchors import fit_anchors
from mmgdv.registry import AUTO


def resolve_anchors(
    config: Config, statistics: DatasetStatistics, initial: InitialModel | None
) -> list[str]:
    """Replace each ``FittedAnchors``, and return a note if a trained head gets new anchors."""
    classes = statistics.classes
    if (
        initial
        and initial.config
        and (len(initial.classes) == len(classes) or find_shared_classes(classes, initial.classes))
    ):  # The head keeps weights that depend on its anchors.
        restore_anchors(config.model, initial.config.model)
    are_replaced = initial and initial.has_head and has_unresolved_anchors(config.model)
    for node in _find_anchor_nodes(config.model):
        generator = fit_anchors(
            node, statistics.scale_box_dimensions(ImageScale(config.input_size))
        )
        node.clear()
        node.update(generator)
    note = "The anchors are refitted to the dataset, so the head must be retrained for them."
    return [note] if are_replaced else []


def restore_anchors(model: ConfigNode, stored_model: ConfigNode) -> None:
    """Copy "auto" sizes from the generator in ``stored_model`` of the same type and strides."""
    for node in _find_anchor_nodes(model):
        for stored in iter_nodes(stored_model):
            has_same_type = get_type_name(stored) == node["generator"]
            if has_same_type and stored.get("strides") == node["strides"]:
                node.update({key: stored.get(key, AUTO) for key in node if node[key] == AUTO})


def has_unresolved_anchors(model: ConfigNode) -> bool:
    return any(AUTO in node.values() for node in _find_anchor_nodes(model))


def _find_anchor_nodes(model: ConfigNode) -> list[ConfigNode]:
    return [node for node in iter_nodes(model) if get_type_name(node) == "FittedAnchors"]
