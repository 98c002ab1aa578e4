"""Completes a run's ``config.py``, so that MMEngine's Runner can repeat the run from it alone."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from mmgdv.config.nodes import get_type_name, iter_dataloader_nodes


def build_standalone_config(
    resolved: Config, split_file: Path, has_test_split: bool, skip_bad: bool, imports: Sequence[str]
) -> Config:
    """Return a copy of ``resolved`` that also has the run's split, options and imports.

    A checkpoint stores ``resolved``, because it is not tied to the run's directory.
    """
    config = Config(resolved.to_dict())
    for node in iter_dataloader_nodes(config):
        if get_type_name(node) == "LabelledImages":
            node.update(split_file=str(split_file.absolute()), skip_bad=skip_bad)
            if node["split"] == "test" and not has_test_split:
                node["split"] = "val"  # As in `mmgdv test`.
    if config.get("load_from"):
        hook = dict(type="mmgdv.InitialWeightsHook", source=config.load_from)
        config.default_hooks.initial_weights = hook
    # An --import module is found only from the run's working directory, so it may fail to import.
    section = config.setdefault("custom_imports", dict(allow_failed_imports=bool(imports)))
    declared = section.get("imports") or []
    names = ["mmgdv.registry", *([declared] if isinstance(declared, str) else declared), *imports]
    config.custom_imports.imports = list(dict.fromkeys(name.removesuffix(".py") for name in names))
    return config
