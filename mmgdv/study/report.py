"""The output files of a study: ``results.csv``, the Markdown and LaTeX tables, and the report."""

from mmgdv.evaluation.error_analysis import DetectionError
from mmgdv.study.definition import PredictionsSpec
from mmgdv.study.directory import StudyDirectory
from mmgdv.study.findings import summarize_findings
from mmgdv.study.records import RECALL_GRID
from mmgdv.study.results import CollectedResults
from mmgdv.study.tables import build_condition_tables, build_overview_tables
from mmgdv.utils.fileio import write_text
from mmgdv.utils.versioning import from_record
from mmgdv.visualization.study_page import StudyFigures, render_worst_errors, write_study_page
from mmgdv.visualization.study_plots import plot_accuracy_vs_speed, plot_precision_recall

_LATEX_HEADER = "% Needs \\usepackage{adjustbox, booktabs}.\n"


def write_report(results: CollectedResults, directory: StudyDirectory) -> None:
    write_text(directory.results, results.to_csv())
    condition_tables = {name: build_condition_tables(results, name) for name in results.conditions}
    overview_tables = build_overview_tables(results)
    tables = [*(table for group in condition_tables.values() for table in group), *overview_tables]
    write_text(directory.markdown, "\n".join(table.to_markdown() for table in tables))
    write_text(directory.latex, "\n".join([_LATEX_HEADER, *(table.to_latex() for table in tables)]))
    write_study_page(
        directory.report,
        title=f"{results.study.name} on {results.data.pool.path.name}",
        findings=summarize_findings(results),
        notes=[*results.data.notes, *_describe_measurements(results)],
        failures=results.failures,
        condition_tables=condition_tables,
        overview_tables=overview_tables,
        figures=_render_figures(results),
    )


def _describe_measurements(results: CollectedResults) -> list[str]:
    notes = ["All detectors use the same splits. Checkpoints and thresholds are selected on val."]
    if names := [s.name for s in results.study.detectors if isinstance(s, PredictionsSpec)]:
        notes.append(
            f"These detectors were scored from their predictions: {', '.join(names)}. mmgdv did "
            "not train them, so their training data, checkpoint selection and speed are unverified."
        )
    if len(versions := sorted({row["mmgdv_version"] for row in results.rows} - {None})) > 1:
        notes.append(f"Different releases of mmgdv trained the jobs: {', '.join(versions)}.")
    if devices := sorted({row["device"] for row in results.rows} - {None}):
        notes.append(
            f"Speeds are for inference in PyTorch, without image loading, on: {'; '.join(devices)}."
        )
    return notes


def _render_figures(results: CollectedResults) -> StudyFigures | None:
    """Render the figures of the first condition, if any job has scored it."""
    condition, metric = results.conditions[0], results.study.metrics[0]
    if not (groups := results.group_by_detector(condition)):
        return None
    samples = {
        sample.key: sample
        for round_ in results.data.rounds
        for sample in round_.scoring_labels[condition].samples
    }
    curves, points, thumbnails = {}, {}, {}
    # Detectors without a speed are last, so that the others have one colour in both charts.
    for name, rows in sorted(groups.items(), key=lambda item: not item[1][0]["device"]):
        curves[name] = [row["precision_by_recall"] for row in rows]
        if rows[0]["device"]:
            points[name] = [(row["images_per_second"], row[metric]) for row in rows]
        errors = [from_record(DetectionError, record) for row in rows for record in row["mistakes"]]
        thumbnails[name] = render_worst_errors(errors, samples)
    has_objects = any(row["per_class"] for rows in groups.values() for row in rows)
    return StudyFigures(
        precision_recall=plot_precision_recall(RECALL_GRID, curves) if has_objects else None,
        accuracy_vs_speed=plot_accuracy_vs_speed(points, metric) if points else None,
        errors=thumbnails,
    )
