"""The class names, class count and class map of a config."""

from collections.abc import Iterable, Sequence

from mmengine.config import Config

from mmgdv.config.nodes import ConfigNode, get_type_name, iter_dataloader_nodes, iter_nodes
from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO


def set_class_count(model: ConfigNode, count: int) -> None:
    if count > 1 and (name := get_type_name(model)) in ("CrowdDet", "RPN"):
        raise ConfigError(
            f"{name} detects a single class, and the labels have {count}. Merge them with "
            "--class-map, or choose another model."
        )
    for node in iter_nodes(model):
        if "num_classes" in node:
            node["num_classes"] = count


def get_config_classes(config: Config) -> list[str] | None:
    """Return the names in ``classes``, ``metainfo`` or a dataset's ``metainfo``, if any."""
    datasets = iter_dataloader_nodes(config)
    sections = [*(node.get("metainfo") for node in datasets), config.get("metainfo"), config]
    class_lists = {
        (classes,) if isinstance(classes, str | int) else tuple(classes)  # ("tower") is a str.
        for section in sections
        if section and (classes := section.get("classes")) not in (None, AUTO)
    }
    if len(class_lists) > 1:
        raise ConfigError(
            f"{config.filename} names different classes: {class_lists}. Set `classes` and each "
            "`metainfo.classes` to the same list."
        )
    return list(map(str, class_lists.pop())) if class_lists else None


def drop_replaced_classes(config: Config, labels: LabelSet) -> list[str]:
    """Remove the classes of an upstream dataset that ``--data`` replaces, and return a note.

    They are kept if they name any class of ``labels``, or if the labels have only indices.
    """
    is_upstream = "LabelledImages" not in map(get_type_name, iter_dataloader_nodes(config))
    if not is_upstream or config.get("label_files") or labels.has_numeric_classes:
        return []
    if not (classes := get_config_classes(config)) or find_shared_classes(classes, labels.classes):
        return []
    config.pop("classes", None)
    for node in (config, *iter_dataloader_nodes(config)):
        node.pop("metainfo", None)
    return [f"The labels' classes replace those of the config's dataset, {', '.join(classes)}."]


def find_shared_classes(classes: Iterable[str], other_classes: Iterable[str]) -> list[str]:
    """Return the names of ``classes`` that are also in ``other_classes``, ignoring case."""
    other_names = set(map(str.casefold, other_classes))
    return [name for name in classes if name.casefold() in other_names]


def align_classes(classes: Sequence[str], reference: Sequence[str]) -> list[str]:
    """Reorder ``classes`` so that each name in ``reference`` has the same index in both.

    The lists have equal length, and case is ignored. Other names fill the remaining indices.
    """
    unmatched = {name.casefold(): name for name in classes}
    matched = [unmatched.pop(name.casefold(), None) for name in reference]
    remaining = (name for name in classes if name not in matched)
    return [name or next(remaining) for name in matched]


def get_class_map(config: Config) -> dict[str, str]:
    return dict(config.get("class_map") or ())


def store_class_map(config: Config, class_map: ClassMap) -> None:
    """Store ``class_map`` as a list of pairs, since a class name may not be a valid config key."""
    config.pop("class_map", None)
    if class_map:
        config.class_map = list(class_map.items())
