"""Selection of the classes to report, by ``--classes`` and by each scene's resolution."""

from collections.abc import Sequence

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.errors import ConfigError
from mmgdv.raster.read_options import MAX_GSD_RATIO, is_too_coarse


def select_classes(
    metadata: InferenceMetadata, names: str | Sequence[str] | None
) -> tuple[str, ...]:
    """Return the model's classes that match ``names``, ignoring case, or all of them for None."""
    classes = metadata.classes
    if names is None:
        return tuple(classes)
    names = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    canonical_names = {name.casefold(): name for name in classes} | {name: name for name in classes}
    selected = [canonical_names.get(name) or canonical_names.get(name.casefold()) for name in names]
    if not selected or None in selected:
        raise ConfigError(
            f"--classes must be a subset of {', '.join(classes)}; got {','.join(names)!r}."
        )
    return tuple(name for name in classes if name in selected)


def get_resolution_limits(metadata: InferenceMetadata, selected: Sequence[str]) -> dict[str, float]:
    """Return the maximum GSD in metres of each selected class, if the model records any limits."""
    if not (metadata.max_gsd_m and metadata.gsd_m):
        return {}
    return {name: metadata.max_gsd_m.get(name, MAX_GSD_RATIO * metadata.gsd_m) for name in selected}


def find_omitted_classes(
    metadata: InferenceMetadata, selected: Sequence[str], gsd_m: float | None
) -> dict[str, str]:
    """Return each class that is not reported in a scene of ``gsd_m``, mapped to the reason."""
    limits_m, reasons = get_resolution_limits(metadata, selected), {}
    for name in metadata.classes:
        if name not in selected:
            reasons[name] = "--classes excludes it"
        elif gsd_m and name in limits_m and is_too_coarse(gsd_m, limits_m[name]):
            reasons[name] = f"it needs imagery of {limits_m[name]:g} m or finer"
    return reasons
