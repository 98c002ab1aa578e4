"""The JSON records in a study directory."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import OutputError
from mmgdv.evaluation.error_analysis import find_worst_errors
from mmgdv.evaluation.metrics import Evaluation
from mmgdv.evaluation.pr_curve import PRCurve
from mmgdv.utils.versioning import to_record

RECALL_GRID = np.linspace(0, 1, 101)
"""The recalls at which a scores file samples each precision-recall curve."""


@dataclass(frozen=True)
class JobSummary:
    """The content of ``job.json``, which describes a job's trained model.

    Attributes:
        config: The name of the detector's config.
        note: The config's ``note``, such as that the model is a stand-in.
        input_size: The side of the model's input, in pixels.
        params: The parameter count during training.
        params_deployed: The parameter count after reparameterization.
        gflops: The cost of the deployed model on one input.
        file_bytes: The size of ``best.pth``.
    """

    STORED_KEYS: ClassVar = dict(initial_weights="first_weights")

    detector: str
    round: int
    config: str
    note: str | None
    mmgdv_version: str
    seed: int | None
    initial_weights: str | None
    input_size: int
    epochs: float
    train_seconds: float
    params: int
    params_deployed: int
    gflops: float
    file_bytes: int


def build_scores_record(
    labels: LabelSet,
    evaluation: Evaluation,
    images_per_second: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Return the content of a scores file."""
    curves = evaluation.curves
    return dict(
        **asdict(evaluation.scores),
        images_per_second=images_per_second,
        device=device,
        precision_by_recall={name: _sample_precision(curve) for name, curve in curves.items()},
        mistakes=[to_record(error) for error in find_worst_errors(labels, evaluation)],
    )


def _sample_precision(curve: PRCurve) -> list[float]:
    """Return the precision envelope at `RECALL_GRID`, with 0 beyond the highest recall."""
    indices = np.searchsorted(curve.recall, RECALL_GRID - 1e-9)
    return np.append(curve.envelope, 0)[indices].round(4).tolist()


def read_record(file: Path) -> dict[str, Any]:
    """Read a JSON object that mmgdv wrote and can write again."""
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, TypeError, ValueError, RecursionError) as error:
        raise OutputError(
            f"{file} is corrupt ({error}). Delete it, and run the study again."
        ) from error
