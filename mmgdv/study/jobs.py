"""The description of a job, which trains and scores one detector in one round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmgdv.config.loading import ConfigOptions, load_config
from mmgdv.config.overrides import build_overrides
from mmgdv.datasets.labels import LabelSet
from mmgdv.study.snapshots import Snapshot, use_snapshot
from mmgdv.utils.fileio import StrPath


@dataclass(frozen=True)
class TrainingOptions:
    """The arguments of `mmgdv.train` that all rounds of one detector have in common.

    Attributes:
        snapshot: An earlier release's built-in configs, if the detector must keep using them.
    """

    config: str
    cfg_options: ConfigOptions
    imports: Sequence[str]
    epochs: int | None
    minutes: float | None
    weights: StrPath | None
    gsd: float | None
    snapshot: Snapshot | None = None

    def load_config(self) -> Config:
        if self.snapshot is None:
            return load_config(self.config, self.cfg_options)
        with use_snapshot(self.snapshot, Path(self.config)) as config_file:
            return load_config(config_file, self.cfg_options)

    def build_overrides(self, seed: int | None = None) -> dict[str, Any]:
        """Return the dotted config keys that these options and ``seed`` set."""
        return build_overrides(self.epochs, self.minutes, self.weights, self.gsd, seed)


class ScoringTask(NamedTuple):
    """The images of one condition, and the file that receives their scores."""

    scores_file: Path
    labels: LabelSet


@dataclass(frozen=True)
class StudyJob:
    """One detector in one round. `worker.run_job` executes it.

    Attributes:
        directory: The output directory, whose name is a hash of all inputs of the training.
        config_fingerprint: The result of `compute_config_fingerprint` at planning time.
        training_labels: All pooled images, each assigned to its split in this round.
        scoring_tasks: One task for each condition, by condition name.
    """

    detector: str
    round_number: int
    seed: int
    directory: Path
    options: TrainingOptions
    config_fingerprint: str
    training_labels: LabelSet
    scoring_tasks: Mapping[str, ScoringTask]

    @property
    def name(self) -> str:
        return f"{self.detector}, round {self.round_number}"

    @property
    def summary_file(self) -> Path:
        return self.directory / "job.json"

    @property
    def error_file(self) -> Path:
        return self.directory / "error.txt"

    @property
    def is_done(self) -> bool:
        tasks = self.scoring_tasks.values()
        return self.summary_file.exists() and all(task.scores_file.exists() for task in tasks)
