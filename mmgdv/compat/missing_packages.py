"""Name the package that a config's ``_base_`` or ``custom_imports`` needs, if it is missing.

For ``custom_imports``, MMEngine's error lists ``sys.path`` and blames ``PYTHONPATH`` instead.
"""

from importlib.util import find_spec
from typing import Any

from mmgdv.errors import ConfigError

_OPENMMLAB_PACKAGES = ("mmcls", "mmpose", "mmpretrain", "mmrazor", "mmrotate", "mmseg")


def patch_module(module: Any) -> None:
    upstream_import = module.import_modules_from_strings
    upstream_get_cfg_path = module.Config._get_cfg_path

    def import_modules(imports: Any, allow_failed_imports: bool = False) -> Any:
        if not allow_failed_imports:
            for name in [imports] if isinstance(imports, str) else imports or ():
                validate_package_installed(name.partition(".")[0])
        return upstream_import(imports, allow_failed_imports)

    def get_cfg_path(base: str, filename: str) -> Any:
        validate_package_installed(base.partition("::")[0])
        return upstream_get_cfg_path(base, filename)

    module.import_modules_from_strings = import_modules
    module.Config._get_cfg_path = staticmethod(get_cfg_path)


def validate_package_installed(name: str) -> None:
    """Raise `ConfigError` if ``name`` is an OpenMMLab package that cannot be imported."""
    if name in _OPENMMLAB_PACKAGES and not find_spec(name):
        raise ConfigError(f"This config needs the package {name}, which is not installed.")
