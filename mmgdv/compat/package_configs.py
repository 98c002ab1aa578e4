"""Resolve ``_base_ = "mmdet::..."`` without ``pkg_resources``, which setuptools has removed.

The patch locates packages with importlib, and also resolves the prefix ``mmgdv::``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmgdv.utils.package_data import CONFIG_DIRECTORY

_config_root: ContextVar[Path] = ContextVar("config_root")


@contextmanager
def use_config_root(directory: Path) -> Iterator[None]:
    """Resolve ``mmgdv::`` in ``directory`` instead of the shipped configs, in this thread."""
    with _config_root.set(directory):
        yield


def _find_package_directory(package: str) -> str | None:
    spec = find_spec(package)
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def patch_module(module: Any) -> None:
    upstream = module.Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith("mmgdv::"):
            # The scope is None because these configs prefix their own types with "mmgdv.".
            return str(_config_root.get(CONFIG_DIRECTORY) / cfg_path.removeprefix("mmgdv::")), None
        return upstream(cfg_path, filename)

    module.is_installed = lambda package: _find_package_directory(package) is not None
    module.get_installed_path = _find_package_directory
    module.Config._get_cfg_path = staticmethod(get_cfg_path)
