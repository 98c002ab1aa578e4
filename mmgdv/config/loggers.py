"""Adds the visualization backends that ``--logger`` names to a config."""

from collections.abc import Sequence

from mmengine.config import Config
from mmengine.visualization.vis_backend import VISBACKENDS

from mmgdv.config.nodes import get_type_name
from mmgdv.errors import ConfigError


def add_loggers(config: Config, names: str | Sequence[str]) -> None:
    """Add each backend that the config's visualizer does not have yet.

    Args:
        names: Registered class names, in any letter case and with or without ``VisBackend``.
    """
    type_names = {_shorten_name(type_name): type_name for type_name in VISBACKENDS.module_dict}
    for name in [names] if isinstance(names, str) else names:
        if not (type_name := type_names.get(_shorten_name(name))):
            raise ConfigError(
                f"--logger must be one of {', '.join(sorted(type_names))}; got {name!r}."
            )
        config.visualizer = config.get("visualizer") or dict(type="mmdet.DetLocalVisualizer")
        backends = config.visualizer.get("vis_backends") or [dict(type="LocalVisBackend")]
        if type_name not in map(get_type_name, backends):
            backends = [*backends, dict(type=type_name)]
        config.visualizer.vis_backends = backends


def _shorten_name(name: str) -> str:
    return name.lower().removesuffix("visbackend")
