"""Converts the arguments of ``train`` into dotted config keys, and validates their values."""

import math
from collections.abc import Callable
from types import UnionType
from typing import Any, NamedTuple

from mmengine.config import Config

from mmgdv.config.loading import ConfigOptions
from mmgdv.errors import ConfigError
from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.registry import AUTO
from mmgdv.utils.fileio import StrPath


class _Constraint(NamedTuple):
    display_name: str
    value_type: type | UnionType
    is_valid: Callable[[Any], bool]
    description: str


def _is_positive(value: float) -> bool:
    return 0 < value < math.inf


def _has_positive_values(limits: dict[str, Any]) -> bool:
    return all(isinstance(value, int | float) and value > 0 for value in limits.values())


def _has_metric_keys(weights: dict[str, Any]) -> bool:
    return bool(weights) and set(weights) <= set(METRIC_NAMES)


_CONSTRAINTS = {
    "train_cfg.max_epochs": _Constraint("--epochs", int, lambda n: n >= 0, "an integer >= 0"),
    "train_cfg.minutes": _Constraint("--minutes", int | float, _is_positive, "above 0"),
    "train_cfg.val_interval": _Constraint("val_interval", int, _is_positive, "an integer >= 1"),
    "best_by": _Constraint(
        "best_by", dict, _has_metric_keys, f"a dict with keys from {', '.join(METRIC_NAMES)}"
    ),
    "reference_lr": _Constraint("reference_lr", int | float, _is_positive, "above 0"),
    "reference_processes": _Constraint("reference_processes", int, _is_positive, "an integer >= 1"),
    "gsd_m": _Constraint("--gsd", int | float, _is_positive, "above 0, in metres per pixel"),
    "max_gsd_m": _Constraint(
        "max_gsd_m", dict, _has_positive_values, "a dict of positive metres per pixel by class"
    ),
    "randomness.seed": _Constraint(
        "--seed", int, lambda n: 0 <= n < 2**32, f"an integer from 0 to {2**32 - 1}"
    ),
}


def build_overrides(
    epochs: int | None,
    minutes: float | None,
    weights: StrPath | None,
    gsd: float | None,
    seed: int | None,
) -> dict[str, Any]:
    """Return the arguments that are not None, by dotted config key."""
    if epochs is not None and minutes is not None:
        raise ConfigError(
            f"--epochs and --minutes are mutually exclusive; got {epochs} and {minutes}."
        )
    arguments = {"train_cfg.max_epochs": epochs, "gsd_m": gsd, "randomness.seed": seed}
    overrides: dict[str, Any] = {k: value for k, value in arguments.items() if value is not None}
    if epochs is not None or minutes is not None:
        overrides["train_cfg.minutes"] = minutes
    if weights is not None:
        overrides["load_from"] = None if str(weights).lower() == "none" else str(weights)
    return overrides


def get_weights_source(
    config: Config, overrides: ConfigOptions, backbone_source: str | None
) -> tuple[str | None, bool]:
    """Return the source of the initial weights, and whether only its backbone is loaded.

    ``overrides`` takes precedence over the config's ``load_from``, and that over
    ``backbone_source``, the checkpoint in the backbone's ``init_cfg``.
    """
    if "load_from" in overrides:
        return overrides["load_from"], overrides.get("load_backbone_only", False)
    if config.get("load_from"):
        return config.load_from, config.get("load_backbone_only", False)
    return backbone_source, bool(backbone_source)


def get_effective_value(config: Config, overrides: ConfigOptions, key: str) -> Any:
    """Return the override of a key such as ``gsd_m`` or ``randomness.seed``, or else its value."""
    section, _, name = key.rpartition(".")
    return overrides.get(key, ((config.get(section) or {}) if section else config).get(name))


def validate_overrides(config: Config, overrides: ConfigOptions) -> None:
    """Check the type and range of each constrained value, whether overridden or in ``config``."""
    for key, (name, value_type, is_valid, description) in _CONSTRAINTS.items():
        value = get_effective_value(config, overrides, key)
        if key == "train_cfg.val_interval" and "max_iters" in (config.get("train_cfg") or {}):
            continue  # It counts iterations, and the loop is replaced.
        if value not in (None, AUTO) and not (isinstance(value, value_type) and is_valid(value)):
            raise ConfigError(f"{name} must be {description}; got {value!r} (config key {key}).")
