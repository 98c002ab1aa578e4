"""Let a config inherit selected sections of a base config.

MMEngine rejects two bases that define the same key, so an upstream model cannot be combined with
another training recipe. With this patch, ``_base_ = "mmdet::ssd/ssd512_coco.py#model"`` inherits
only the comma-separated sections after the ``#``.
"""

import re
from typing import Any

from mmgdv.errors import ConfigError


def patch_module(module: Any) -> None:
    upstream_get_cfg_path = module.Config._get_cfg_path
    upstream_file2dict = module.Config._file2dict

    def get_cfg_path(base: str, filename: str) -> tuple[str, str | None]:
        file, separator, sections = base.partition(".py#")
        path, scope = upstream_get_cfg_path(f"{file}.py" if separator else base, filename)
        return f"{path}#{sections}" if separator else path, scope

    def file2dict(filename: str, *args: Any, **kwargs: Any) -> Any:
        if not (match := re.fullmatch(r"(.+\.py)#([\w,]+)", filename)):
            return upstream_file2dict(filename, *args, **kwargs)
        content, *rest = upstream_file2dict(match[1], *args, **kwargs)
        sections = match[2].split(",")
        if missing := [name for name in sections if name not in content]:
            raise ConfigError(
                f"{match[1]} has no section {missing[0]!r} to inherit. "
                "Check the section names after '#' in _base_."
            )
        return {name: content[name] for name in sections}, *rest

    module.Config._get_cfg_path = staticmethod(get_cfg_path)
    module.Config._file2dict = staticmethod(file2dict)
