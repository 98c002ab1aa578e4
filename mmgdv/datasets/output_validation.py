"""The check that no output is written into a data set."""

from collections.abc import Iterable

from mmgdv.datasets.labels import LabelSet
from mmgdv.utils.fileio import StrPath, validate_output_paths


def validate_outputs_outside_data(labels: LabelSet, *groups: Iterable[StrPath | None]) -> None:
    """Reject an output path that is inside the data, or that collides with another in its group.

    The directories above a label file may contain unrelated files, so in those directories only
    the data set's own files are protected.
    """
    files = {file for sample in labels.samples for file in (sample.image, sample.source)}
    ancestors = {parent for path in labels.paths for parent in path.parents}
    directories = {file.parent for file in files} - ancestors
    other_files = {file for file in files if file.parent not in directories}
    for outputs in groups:
        validate_output_paths([*labels.paths, *directories, *other_files], *outputs)
