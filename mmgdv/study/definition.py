"""Loading and validation of a study file. docs/studies.md describes each key."""

import difflib
import glob
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmgdv.config.loading import read_named_config, wrap_config_errors
from mmgdv.datasets.splitting.rule import SplitRule
from mmgdv.errors import ConfigError
from mmgdv.evaluation.metrics import METRIC_NAMES, THRESHOLD_METRIC_NAMES
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.package_data import list_builtin_configs, list_builtin_studies

Resolution = float | Sequence[tuple[float, float]]
"""A ground sample distance in metres, or a mixture of (metres, weight) pairs."""

MAX_ROUNDS, MAX_DETECTORS, MAX_CONDITIONS = 100, 100, 100
# A valid directory name that a spreadsheet cannot interpret as a formula.
_NAME_PATTERN = re.compile(r"\w[\w.-]{0,79}")


def _check_value(is_valid: object, key: str, expected: str, value: object, where: str = "") -> None:
    if not is_valid:
        raise ValueError(f"`{key}` must be {expected}; got {value!r}{where}.")


@dataclass(frozen=True)
class DetectorSpec:
    """An entry of a study's ``detectors``: a config name or path, and overrides of its keys."""

    name: str
    config: str
    cfg_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PredictionsSpec:
    """An entry of a study's ``detectors`` that another framework has trained.

    Attributes:
        predictions: The path of its COCO results, with the fields ``round`` and ``condition``.
        val_predictions: The same for each round's val split, on which its threshold is selected.
    """

    name: str
    predictions: str
    val_predictions: str | None = None

    def __post_init__(self) -> None:
        try:
            self.get_file(1, "test")
            self.get_val_file(1)
        except LookupError, ValueError, AttributeError, TypeError:
            raise ValueError(
                "`predictions` must be a path with no fields but {round} and {condition}, and "
                f"`val_predictions` one with no field but {{round}}; got {self.predictions!r} and "
                f"{self.val_predictions!r} in detector {self.name!r}."
            ) from None

    def get_file(self, round_number: int, condition: str) -> Path:
        return Path(self.predictions.format(round=round_number, condition=condition))

    def get_val_file(self, round_number: int) -> Path | None:
        pattern = self.val_predictions
        return Path(pattern.format(round=round_number)) if pattern else None


@dataclass(frozen=True)
class Condition:
    """The subset of images to score, and the `Degradation` that is applied to them first."""

    name: str
    images: str = "test"
    gsd_m: Resolution | None = None
    haze: float = 0.0
    depth: Any = "centre"
    airlight: float = 0.5
    light: float = 0.0

    def __post_init__(self) -> None:
        def check_field(is_valid: object, key: str, expected: str) -> None:
            where = f" in condition {self.name!r}"
            _check_value(is_valid, key, expected, getattr(self, key), where)

        subsets = ("test", "val", "test_only")
        check_field(self.images in subsets, "images", f"one of {subsets}")
        for key in ("haze", "airlight", "light"):
            check_field(isinstance(getattr(self, key), int | float), key, "a number")
        check_field(0 <= self.haze < math.inf, "haze", "finite and at least 0")
        check_field(0 <= self.airlight <= 1, "airlight", "in [0, 1]")
        check_field(abs(self.light) <= 255, "light", "in [-255, 255]")
        is_constant = isinstance(self.depth, int | float) and self.depth >= 0
        check_field(is_constant or self.depth == "centre", "depth", "'centre' or at least 0")


@dataclass(frozen=True)
class Study:
    """A validated study file. Each field is the key of the same name."""

    name: str
    detectors: Sequence[DetectorSpec | PredictionsSpec] = ()
    conditions: Sequence[Condition] = (Condition("test"),)
    rounds: int = 10
    ratios: Sequence[float] | None = None
    by: Any = "scene"
    scene_pattern: str | None = None
    test_data: StrPath | None = None
    train_gsd_m: Resolution | None = None
    recipe: str | None = None
    baseline: str | None = None
    metrics: Sequence[str] = ("AP50", "AP")
    epochs: int | None = None
    minutes: float | None = None
    weights: StrPath | None = None
    gsd: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        def check_field(is_valid: object, key: str, expected: str) -> None:
            _check_value(is_valid, key, expected, getattr(self, key))

        for key, low, high in (("rounds", 1, MAX_ROUNDS), ("seed", 0, 999_999)):
            value = getattr(self, key)
            is_in_range = isinstance(value, int) and low <= value <= high
            check_field(is_in_range, key, f"an integer in [{low}, {high}]")
        test_ratio = SplitRule(self.ratios or (8, 1, 1), by=self.by).ratios[2]
        check_field(test_ratio, "ratios", "positive for train, val and test")
        recipes = ("default", "paper", "epd")
        check_field(self.recipe in (None, *recipes), "recipe", f"one of {recipes}")
        has_known_metrics = self.metrics and set(self.metrics) <= set(METRIC_NAMES)
        check_field(has_known_metrics, "metrics", f"a non-empty subset of {METRIC_NAMES}")
        group_count = re.compile(self.scene_pattern or "()").groups
        check_field(group_count, "scene_pattern", "a regular expression with a capture group")
        check_field(isinstance(self.gsd, int | float | None), "gsd", "a number of metres")
        _validate_names("detectors", self.detectors, MAX_DETECTORS)
        _validate_names("conditions", self.conditions, MAX_CONDITIONS)
        for spec in self.detectors if set(self.metrics) & set(THRESHOLD_METRIC_NAMES) else ():
            if isinstance(spec, PredictionsSpec) and not spec.val_predictions:
                raise ValueError(
                    f"Detector {spec.name!r} needs `val_predictions`, because `metrics` has a "
                    "score that depends on a threshold, which is selected on val."
                )

    def select_config(self, detector: DetectorSpec) -> str:
        """Return the built-in config ``<config>_<recipe>`` if it exists, or else ``<config>``."""
        recipe_config = f"{detector.config}_{self.recipe}"
        return recipe_config if recipe_config in list_builtin_configs() else detector.config


def load_study(
    study: StrPath, detectors: Sequence[StrPath] | None = None, **overrides: Any
) -> Study:
    """Load a study file, and apply the command's options to it.

    Args:
        study: A path, or the name of a built-in study.
        detectors: Replaces the file's list. A name in that list keeps its entry's options.
        overrides: Values that replace the file's keys. None values are ignored.
    """
    file, config = read_named_config(study, list_builtin_studies(), "study")
    values = {key: value for key, value in config.to_dict().items() if not key.startswith("_")}
    if "model" in values:
        raise ConfigError(
            f"{file} is a detector config, not a study file. Pass it in --detectors, with a "
            "study such as 'quick'."
        )
    overrides = {key: value for key, value in overrides.items() if value is not None}
    with wrap_config_errors(file):
        for key in ("test_data", "weights"):
            values[key] = values.get(key) and _resolve_path(file, values[key])
        if overrides.keys() & {"epochs", "minutes"}:
            values.update(epochs=None, minutes=None)
        if "scene_pattern" in overrides or values.get("scene_pattern"):
            values["by"] = "scene"
        file_options, command_options = _extract_options(values), _extract_options(overrides)
        specs = [_parse_detector(entry, file) for entry in _parse_list(values.get("detectors", ()))]
        specs_by_name, baseline = {spec.name: spec for spec in specs}, values.get("baseline")
        names = list(specs_by_name)
        _check_value(baseline in (None, *names), "baseline", f"one of {names}", baseline)
        if detectors is not None:
            selected = map(str, _parse_list(detectors))
            specs = [specs_by_name.get(name) or _parse_detector(name) for name in selected]
        values["detectors"] = [
            replace(spec, cfg_options={**file_options, **spec.cfg_options, **command_options})
            if isinstance(spec, DetectorSpec)
            else spec
            for spec in specs
        ]
        if "conditions" in values:
            values["conditions"] = list(map(_parse_condition, _parse_list(values["conditions"])))
        values["metrics"] = _parse_list(values.get("metrics", Study.metrics))
        definition = _build_record(Study, "study", {"name": file.stem, **values, **overrides})
    has_baseline = baseline in [spec.name for spec in specs]
    return definition if has_baseline else replace(definition, baseline=None)


def _extract_options(values: dict[str, Any]) -> dict[str, Any]:
    """Remove ``cfg_options`` from ``values``, and return it."""
    options = values.pop("cfg_options", None) or {}
    _check_value(isinstance(options, Mapping), "cfg_options", "a dict with dotted keys", options)
    return dict(options)


def _parse_list(value: Any) -> list[Any]:
    """Accept an iterable or a comma-separated string."""
    if isinstance(value, str):
        return list(filter(None, map(str.strip, value.split(","))))
    return list(value)


def _parse_condition(entry: Any) -> Condition:
    return _build_record(Condition, "condition", dict(name=entry) if entry == "test" else entry)


def _parse_detector(
    entry: str | Mapping[str, Any], study_file: Path | None = None
) -> DetectorSpec | PredictionsSpec:
    values: dict[str, Any] = dict(config=entry) if isinstance(entry, str) else dict(entry)
    if study_file and any("predict" in key for key in values):
        return _parse_predictions(values, study_file)
    values["cfg_options"] = _extract_options(values)
    config = str(values.get("config") or values["name"])
    is_path = Path(config).is_file() or config.endswith(".py")
    default_name = re.sub(r"^\W|[^\w.-]", "_", Path(config).stem if is_path else config)
    values["config"] = _resolve_path(study_file, config) if study_file else config
    return _build_record(DetectorSpec, "detector", {"name": default_name, **values})


def _parse_predictions(values: dict[str, Any], study_file: Path) -> PredictionsSpec:
    """Resolve each path against the study file's directory if any of its files exists there."""
    directory = str(study_file.parent).replace("{", "{{").replace("}", "}}")
    for key in values.keys() & {"predictions", "val_predictions"}:
        if values[key] is not None:
            wildcard = re.sub(r"\{.*?\}", "*", glob.escape(pattern := str(values[key])))
            exists = glob.glob(wildcard, root_dir=study_file.parent)  # noqa: PTH207 - may be absolute
            values[key] = str(Path(directory, pattern)) if exists else pattern
    name = values.get("name")
    _check_value(isinstance(name, str), "name", "a string", name, " in a detector of predictions")
    return _build_record(PredictionsSpec, "detector", {"predictions": None, **values})


def _resolve_path(study_file: Path, path: str) -> str:
    """Resolve ``path`` against the study file's directory if it exists there."""
    candidate = study_file.parent / path
    return str(candidate) if candidate.exists() and path not in list_builtin_configs() else path


def _build_record[T](record_type: type[T], description: str, values: Mapping[str, Any]) -> T:
    """Instantiate a dataclass, and suggest the closest field for an unknown key."""
    keys = list(record_type.__annotations__)
    if not isinstance(values, Mapping):
        raise ValueError(f"A {description} must be a dict of {', '.join(keys)}; got {values!r}.")
    for key in values.keys() - set(keys):
        matches = difflib.get_close_matches(key, keys, 1)
        hint = f"Did you mean {matches[0]}?" if matches else f"Valid keys: {', '.join(keys)}."
        raise ValueError(f"Unknown {description} key `{key}`. {hint}")
    return record_type(**values)


def _validate_names(
    key: str, items: Sequence[DetectorSpec | PredictionsSpec | Condition], max_count: int
) -> None:
    _check_value(1 <= len(items) <= max_count, key, f"of length 1 to {max_count}", len(items))
    for name, count in Counter(item.name.casefold() for item in items).items():
        expected = "1 to 80 letters, digits, '_', '.' or '-', and not start with '.' or '-'"
        _check_value(_NAME_PATTERN.fullmatch(name), "name", expected, name, f" in `{key}`")
        if count > 1:
            raise ValueError(f"Names must be unique, but {count} {key} are named {name!r}.")
