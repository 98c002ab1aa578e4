"""Traversal of the nested dicts of a config."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config

ConfigNode = dict[str, Any]
DATALOADER_KEYS = ("train_dataloader", "val_dataloader", "test_dataloader")


def iter_nodes(value: object) -> Iterator[ConfigNode]:
    """Yield every dict nested in ``value``, each parent before its children."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for child in list(value.values() if isinstance(value, dict) else value):
            yield from iter_nodes(child)


def iter_dataloader_nodes(config: Config) -> Iterator[ConfigNode]:
    """Yield every dict of the train, val and test dataloaders, in that order."""
    return iter_nodes([config.get(key) for key in DATALOADER_KEYS])


def get_type_name(node: ConfigNode) -> str:
    """Return the node's ``type`` without its scope prefix, or "" if it has none."""
    return str(node.get("type", "")).rpartition(".")[2]
