"""``mmgdv test``."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.output_validation import validate_outputs_outside_data
from mmgdv.datasets.reading import read_labels
from mmgdv.datasets.sources import DataPaths
from mmgdv.engine.test_options import MMDetTestOptions
from mmgdv.errors import ConfigError
from mmgdv.evaluation.coco_results import is_results_file, to_coco_results
from mmgdv.evaluation.metrics import Scores
from mmgdv.evaluation.results_scoring import score_results_file
from mmgdv.utils.fileio import StrPath, validate_output_paths, write_json
from mmgdv.utils.logging import logger
from mmgdv.utils.overwrite import (
    PREDICTIONS_FIGURE_TAG,
    match_record,
    match_tag,
    validate_replacement,
)


@dataclass(frozen=True)
class TestResult(Scores):
    """The scores of a checkpoint, or of a file of predictions.

    Attributes:
        scored: A sentence that says which images were evaluated.
    """

    __test__ = False  # Prevents collection by pytest.
    scored: str


def test(
    checkpoint: StrPath,
    data: DataPaths | None = None,
    *,
    split: str | None = None,
    threshold: float | None = None,
    json: StrPath | None = None,
    predictions: StrPath | None = None,
    picture: StrPath | None = None,
    config: StrPath | None = None,
    skip_bad: bool = False,
    class_map: ClassMap | None = None,
    overwrite: bool = False,
    imports: Sequence[str] = (),
    cfg_options: Mapping[str, Any] | None = None,
    extras: MMDetTestOptions | None = None,
) -> TestResult:
    """Evaluate a checkpoint, or another framework's predictions, on labelled images.

    Args:
        checkpoint: A checkpoint file, a run's directory, the name of a shipped model, or a
            ``.json`` file of COCO results.
        data: A directory or a label file, or a list of them. Defaults to the training dataset.
        split: ``train``, ``val``, ``test`` (the default) or ``all``. The training dataset is split
            as the checkpoint records. Any other dataset without splits is evaluated whole.
        threshold: The confidence threshold of precision and F1. Defaults to the checkpoint's or,
            for COCO results, to the one with the highest F1.
        json: The output file for the result.
        predictions: The output file for COCO results, which use the label file's ids.
        picture: The output file for a figure of some predictions beside the ground truth.
        config: A config to use instead of the one in the checkpoint.
        skip_bad: Whether to log and skip invalid boxes and images instead of raising an error.
        class_map: New names by class name. Defaults to the map that training used.
        overwrite: Whether an output may replace a file that is not an earlier output of its kind.
        imports: Modules that register your own blocks.
        cfg_options: Values that override the config's, by dotted key.
        extras: The additional options of MMDetection's ``tools/test.py``.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise ConfigError(f"--threshold must be in [0, 1]; got {threshold:g}.")
    extras = extras or MMDetTestOptions()

    def validate_outputs(labels: LabelSet, *inputs: Path) -> None:
        output_files = json, predictions, picture, extras.out
        validate_outputs_outside_data(labels, output_files, [extras.work_dir], [extras.show_dir])
        validate_output_paths(list(inputs), *output_files)
        validate_replacement(json, match_record(TestResult, "AP50", "scored"), "--json", overwrite)
        validate_replacement(predictions, is_results_file, "--predictions", overwrite)
        validate_replacement(picture, match_tag(PREDICTIONS_FIGURE_TAG), "--picture", overwrite)

    if (file := Path(checkpoint)).suffix.lower() == ".json":
        if data is None or config or cfg_options:
            raise ConfigError(
                f"{file} is read as COCO results, which need --data and take no config options."
            )
        labels, name = read_labels(data, class_map), file.name
        validate_outputs(labels, file)
        evaluation, description = score_results_file(file, labels, split, threshold, skip_bad)
        for note in labels.notes:
            logger.info(note)
    else:
        # PyTorch and OpenMMLab take several seconds to import, and COCO results need neither.
        from mmengine.dist import is_main_process

        from mmgdv.config.loading import import_modules
        from mmgdv.engine.checkpoint_scoring import score_checkpoint_file

        import_modules(imports)
        labels, name, evaluation, description = score_checkpoint_file(
            checkpoint,
            data,
            validate_outputs,
            split=split,
            threshold=threshold,
            config=config,
            skip_bad=skip_bad,
            class_map=class_map,
            overwrite=overwrite,
            cfg_options=cfg_options,
            extras=extras,
        )
        if not is_main_process():
            json = predictions = picture = None

    result = TestResult(**vars(evaluation.scores), scored=description)
    if json is not None:
        write_json(Path(json), asdict(result))
    if predictions is not None:
        write_json(Path(predictions), to_coco_results(labels, evaluation.detections), indent=None)
    if picture is not None:
        from mmgdv.visualization.training_plots import plot_predictions

        title = f"{name} on {labels.path.name}"
        plot_predictions(labels.samples, evaluation, labels.classes, title, Path(picture))
    return result


test.__test__ = False  # type: ignore[attr-defined]
