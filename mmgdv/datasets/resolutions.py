"""The resolutions of a data set's images, in metres per pixel."""

from collections.abc import Sequence

from mmgdv.datasets.labels import LabelSet, Sample


def get_common_gsd(samples: Sequence[Sample]) -> float | None:
    """Return the resolution of all samples that have one, or None if they differ."""
    values = {sample.gsd_m for sample in samples} - {None}
    return values.pop() if len(values) == 1 else None


def apply_gsd(labels: LabelSet, gsd_m: float | None) -> None:
    """Apply ``--gsd``: it replaces a uniform resolution, and otherwise only the unknown ones."""
    if gsd_m:
        recorded_values = {sample.gsd_m for sample in labels.samples}
        for sample in labels.samples:
            sample.gsd_m = gsd_m if len(recorded_values) == 1 else sample.gsd_m or gsd_m
        labels.gsd_m = get_common_gsd(labels.samples)
