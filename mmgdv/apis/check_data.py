"""``mmgdv data check``: statistics and validation errors of a labelled data set."""

from dataclasses import asdict, replace
from pathlib import Path

from mmgdv.datasets.output_validation import validate_outputs_outside_data
from mmgdv.datasets.reading import read_labels
from mmgdv.datasets.report import DataReport, build_report
from mmgdv.datasets.validation import assign_digests, validate_labels
from mmgdv.utils.fileio import StrPath, write_json
from mmgdv.utils.overwrite import SAMPLE_GRID_TAG, match_record, match_tag, validate_replacement


def check_data(
    data: StrPath,
    *,
    sheet: StrPath | None = None,
    json: StrPath | None = None,
    overwrite: bool = False,
) -> DataReport:
    """Read and validate every label and image. Validation errors are reported, not raised.

    Args:
        data: A directory of labelled images, or a label file.
        sheet: The path at which to save a grid of sample images with their boxes.
        json: The path at which to save the report.
        overwrite: Whether ``sheet`` and ``json`` may replace files that this function did not
            write.
    """
    labels = read_labels(data)
    validate_outputs_outside_data(labels, [sheet, json])
    validate_replacement(json, match_record(DataReport, "leaks", "faults"), "--json", overwrite)
    validate_replacement(sheet, match_tag(SAMPLE_GRID_TAG), "--sheet", overwrite)
    assign_digests(labels)
    validate_labels(labels)
    report = build_report(labels)
    if sheet is not None and labels.samples:
        from mmgdv.visualization.sample_grid import draw_ground_truth  # imports Matplotlib

        draw_ground_truth(labels, Path(sheet))
        report = replace(report, sheet=str(sheet))
    if json is not None:
        write_json(Path(json), asdict(report))
    return report
