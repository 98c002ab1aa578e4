"""Loads a config by path or by name, and applies ``--cfg-options`` to it."""

import difflib
import errno
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmgdv.config.neck_channels import match_neck_to_backbone
from mmgdv.config.nodes import get_type_name, iter_nodes
from mmgdv.errors import ConfigError, MMGDVError, OutputError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.package_data import list_builtin_configs

ConfigOptions = Mapping[str, Any]
"""Values by dotted config key, such as ``{"train_dataloader.batch_size": 4}``."""

# The top-level keys that an option may set even if the config does not define them.
_OPTIONAL_KEYS = """
    auto_scale_lr best_by calibration classes compile custom_hooks data_root default_hooks
    env_cfg find_unused_parameters gsd_m input_size least_steps load_from log_level log_processor
    max_gsd_m metainfo param_scheduler randomness reference_lr reference_processes resume
    split visualizer work_dir
"""
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def load_config(config: StrPath, options: ConfigOptions | None = None) -> Config:
    """Load a config file or a shipped config, and apply ``options``. This executes the file."""
    file, content = read_named_config(config, list_builtin_configs(), "config")
    if "model" not in content:
        raise ConfigError(
            f"{file} defines no `model`. Inherit one through `_base_`, as in docs/configs.md."
        )
    content = apply_options(content, options, file)
    with wrap_config_errors(file):
        match_neck_to_backbone(content.model)
    return content


def read_named_config(
    name: StrPath, builtin_files: Mapping[str, Path], kind: str
) -> tuple[Path, Config]:
    """Return the file that ``name`` refers to, and its content.

    Args:
        name: A path, or a key of ``builtin_files``.
        kind: The noun for error messages, such as "config" or "study".
    """
    file = Path(name) if Path(name).is_file() else builtin_files.get(str(name))
    if file is None:
        matches = difflib.get_close_matches(Path(name).stem, builtin_files, 1)
        raise ConfigError(
            f"{name} is neither a file nor a shipped {kind}."
            + (f" Did you mean {matches[0]}?" if matches else "")
            + f" The shipped names are {', '.join(builtin_files)}."
        )
    with wrap_config_errors(file), _add_cwd_to_sys_path():
        return file, Config.fromfile(str(file))


def apply_options(config: Config, options: ConfigOptions | None, file: Path) -> Config:
    """Return a copy of ``config``, which was read from ``file``, with ``options`` merged in."""
    for key in options or {}:
        _validate_option_key(config, key, file)
    # In this copy no two sections share a dict. A non-empty text stops Config from reading `file`.
    config = Config(config.to_dict(), " ", str(file), format_python_code=False)
    for section in {key.partition(".")[0] for key in options or {}}:
        if config.get(section) is None:  # MMEngine refuses to merge a dict into None.
            config.pop(section, None)
    with wrap_config_errors(file):
        config.merge_from_dict(deepcopy(dict(options or {})))  # Merging pops "_delete_" keys.
    if "data_root" in (options or {}):
        config.pop("label_files", None)
    return config


def _validate_option_key(config: Config, key: str, file: Path) -> None:
    """Reject an unknown section, and the MMDetection keys that mmgdv would overwrite."""
    section, prefix = key.partition(".")[0], f"The option {key} would have no effect"
    type_names = map(get_type_name, iter_nodes(config.get(section)))
    selects_data = re.search(r"\.dataset\.(ann_file|data_root|data_prefix|split$)", key)
    if selects_data and "LabelledImages" in type_names:
        raise ConfigError(f"{prefix}. Use --data and --split.")
    if section.endswith("_evaluator"):
        raise ConfigError(f"{prefix}. Use --json and --predictions.")
    if section not in (valid_sections := [*config.keys(), *_OPTIONAL_KEYS.split()]):
        matches = difflib.get_close_matches(section, valid_sections, 1)
        hint = (
            f"Did you mean {matches[0]}?"
            if matches
            else f"Its keys are {', '.join(config.keys())}."
        )
        raise ConfigError(f"{prefix}: {file} has no key {section!r}. {hint}")


def import_modules(names: Iterable[str]) -> None:
    """Import the modules that register a user's own blocks."""
    for name in names:
        try:
            with _add_cwd_to_sys_path():
                import_module(name.removesuffix(".py"))
        except ImportError as error:
            raise ConfigError(
                f"Cannot import {name}: {error}. Run the command from the module's directory, or "
                "add that directory to PYTHONPATH."
            ) from error


@contextmanager
def wrap_config_errors(file: StrPath) -> Iterator[None]:
    """Convert an exception from loading or building the config ``file`` into a `ConfigError`."""
    try:
        yield
    except MMGDVError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
            raise OutputError(  # MMEngine copies each config to a temporary file.
                f"Cannot write a temporary copy of {file}: {error.strerror}. Free disk space in "
                "the work directory and in the temporary directory."
            ) from error
        # str() of a KeyError would quote its message.
        message = error.args[0] if isinstance(error, KeyError) and error.args else error
        cause = str(message).partition(" Please check whether")[0]
        raise ConfigError(
            f"{file} cannot be used: {type(error).__name__}: {cause} "
            "Check the config and any --cfg-options."
        ) from error


@contextmanager
def _add_cwd_to_sys_path() -> Iterator[None]:
    """Make the working directory importable, as ``python -m`` does and a console script doesn't."""
    sys.path.insert(0, directory := str(Path.cwd()))
    try:
        yield
    finally:
        sys.path.remove(directory)
