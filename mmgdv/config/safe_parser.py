"""Parses and builds the config stored in a checkpoint without running code from the checkpoint.

MMEngine would execute the config's text, import the modules that it names, and call any function
given as a ``type``. Here the text is only parsed, and only registered classes can be built.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

import wrapt
from mmengine.config import Config

from mmgdv.config.nodes import iter_nodes
from mmgdv.errors import CheckpointError

_SCOPES = ("mmgdv", "mmyolo", "mmdet", "mmengine")
# The classes in these modules evaluate an argument, or download or run a file that it names.
_UNSAFE_MODULES = (
    "camera_motion",
    "detectors.lad",
    "kd_one_stage",
    "language_models",
    "text_transformers",
    "vlfusion",
)
_NMS_TYPES = ("nms", "soft_nms")
# The checkpoint file and config for which `restrict_registries` is active.
_restriction: ContextVar[tuple[Path, Config] | None] = ContextVar("restriction", default=None)


def parse_stored_config(text: str, file: Path) -> Config:
    """Parse ``name = value`` statements whose values are literals or ``dict(...)`` calls."""
    try:
        sections = dict(map(_parse_assignment, ast.parse(text).body))
        config = Config(sections, format_python_code=False)
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError) as error:
        raise CheckpointError(
            f"The config in {file} is not plain data ({error}). Nothing in it was run. "
            "If you trust the weights, test them with your own config through --config."
        ) from None
    for node in iter_nodes(sections):
        for scope in (node.get("_scope_"), node.get("default_scope")):
            if scope not in (*_SCOPES, None):
                raise _build_type_error(file, scope, config)
    for node in iter_nodes(sections.get("model")):
        # MMCV passes the type of an NMS to eval instead of looking it up in a registry.
        name = node.get("type", "nms")
        if not isinstance(name, str) or not re.fullmatch(r"(\w+\.)?\w+", name):
            raise _build_type_error(file, name, config)
        if isinstance(nms := node.get("nms"), dict) and nms.get("type", "nms") not in _NMS_TYPES:
            raise _build_type_error(file, nms["type"], config)
    return config


@contextmanager
def restrict_registries(file: Path, config: Config) -> Iterator[None]:
    """Make registry lookups fail for unregistered types, which MMEngine would try to import."""
    token = _restriction.set((file, config))
    try:
        yield
    finally:
        _restriction.reset(token)


@wrapt.patch_function_wrapper("mmengine.registry", "Registry.get")
def _check_lookup(get: Any, registry: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Enforce `restrict_registries` in the calling context, and do nothing in any other.

    A subclass of ``Registry`` would not suffice, because upstream modules build their children
    through their own global registries, from strings in arbitrary config keys.
    """
    if restriction := _restriction.get():
        key = args[0] if args else kwargs["key"]
        if not _is_registered(registry, key):
            raise _build_type_error(restriction[0], key, restriction[1])
    return get(*args, **kwargs)


def _is_registered(registry: Any, key: str) -> bool:
    scope, _, name = key.rpartition(".")
    if scope in _SCOPES[:-1]:
        import_module(f"{scope}.registry")
    ancestors = [registry]
    while ancestors[-1].parent is not None:
        ancestors.append(ancestors[-1].parent)
    root = ancestors[-1]
    for node in [{root.scope: root, **root.children}.get(scope)] if scope else ancestors:
        if node is not None:
            node.import_from_location()
            if name in node.module_dict:
                return not any(
                    part in node.module_dict[name].__module__ for part in _UNSAFE_MODULES
                )
    return False


def _build_type_error(file: Path, name: object, config: Config) -> CheckpointError:
    custom_imports = config.get("custom_imports")
    hint = (
        f" It was trained with the imports {custom_imports.get('imports')}."
        if isinstance(custom_imports, dict)
        else ""
    )
    return CheckpointError(
        f"{file} requires {name!r}, which is not a registered type. Nothing that a checkpoint "
        f"names is imported or run. Register your own blocks with --import MODULE.{hint}"
    )


def _parse_assignment(statement: ast.stmt) -> tuple[str, Any]:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name, _parse_value(value)
    raise ValueError(f"line {statement.lineno} contains code")


def _parse_value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
            return dict(
                *map(_parse_value, args), **{str(k.arg): _parse_value(k.value) for k in keywords}
            )
        case ast.Dict(keys=keys, values=values):
            return {
                k and _parse_value(k): _parse_value(v) for k, v in zip(keys, values, strict=True)
            }
        case ast.List(elts=items):
            return list(map(_parse_value, items))
        case ast.Tuple(elts=items):
            return tuple(map(_parse_value, items))
        case ast.Name(id="inf"):
            return float("inf")
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"line {node.lineno} contains code") from None
