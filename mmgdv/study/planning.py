"""Expansion of a study into one job for each detector and round."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from mmgdv.config.overrides import validate_overrides
from mmgdv.config.upstream_model import validate_model
from mmgdv.errors import ConfigError
from mmgdv.study.definition import DetectorSpec, Study
from mmgdv.study.fingerprints import compute_config_fingerprint, compute_labels_fingerprint
from mmgdv.study.jobs import ScoringTask, StudyJob, TrainingOptions
from mmgdv.study.snapshots import ReleaseHistory
from mmgdv.study.splits import StudyData
from mmgdv.utils.fileio import compute_file_digest
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.utils.versioning import compute_fingerprint


def plan_jobs(
    study: Study,
    data: StudyData,
    jobs_directory: Path,
    imports: Sequence[str],
    history: ReleaseHistory | None = None,
) -> list[StudyJob]:
    """Return the jobs ordered by round, so that an interrupted study has complete rounds."""
    planner = _JobPlanner(study, data, jobs_directory, history or ReleaseHistory())
    detectors = [spec for spec in study.detectors if isinstance(spec, DetectorSpec)]
    jobs_by_detector = [planner.plan_detector(detector, imports) for detector in detectors]
    first_round = [jobs[0] for jobs in jobs_by_detector]
    hashes = [job.config_fingerprint for job in first_round]
    duplicates = [job.detector for job in first_round if hashes.count(job.config_fingerprint) > 1]
    if duplicates:
        logger.info(
            f"These detectors have the same config and options as another: {', '.join(duplicates)}."
        )
    if pinned := [job.detector for job in first_round if job.options.snapshot]:
        logger.info(
            "These detectors keep the built-in configs of the release that created their jobs: "
            f"{', '.join(pinned)}. A new --work-dir trains them with the current configs."
        )
    return [job for jobs in zip(*jobs_by_detector, strict=True) for job in jobs]


class _JobPlanner:
    """Hashes the images of each round once, and plans each detector's jobs on them."""

    def __init__(
        self, study: Study, data: StudyData, directory: Path, history: ReleaseHistory
    ) -> None:
        self.study, self.data, self.directory, self.history = study, data, directory, history
        self.training_hashes = {
            round_.number: compute_labels_fingerprint(round_.training_labels, include_splits=True)
            for round_ in data.rounds
        }
        self.scoring_hashes = {
            (round_.number, condition): compute_labels_fingerprint(labels)
            for round_ in data.rounds
            for condition, labels in round_.scoring_labels.items()
        }

    def plan_detector(self, detector: DetectorSpec, imports: Sequence[str]) -> list[StudyJob]:
        """Plan with the release under which most jobs exist, preferring the current one."""
        options = _build_training_options(self.study, detector, imports)
        config = options.load_config()
        validate_overrides(config, options.build_overrides())
        validate_model(config)
        options = replace(options, config=config.filename)
        config_hash, weights_file = compute_config_fingerprint(config, options)
        if weights_file:
            _reject_leaking_weights(weights_file, self.data)
        candidates = [self._plan_rounds(detector.name, options, config_hash)]
        for snapshot in self.history.snapshots:
            pinned = replace(options, snapshot=snapshot)
            with suppress(ConfigError):  # A user's config may need a file that the release lacked.
                config_hash = compute_config_fingerprint(pinned.load_config(), pinned).value
                candidates.append(self._plan_rounds(detector.name, pinned, config_hash))
        return max(candidates, key=lambda jobs: sum(job.directory.exists() for job in jobs))

    def _plan_rounds(self, name: str, options: TrainingOptions, config_hash: str) -> list[StudyJob]:
        reuse_training = self.history.from_first_release
        reuse_scores = reuse_training and "AP_point" not in self.study.metrics  # 0.1.0 lacked it.
        jobs = []
        for round_ in self.data.rounds:
            number, seed = round_.number, round_.seed
            paths = (
                self.directory / name / f"round-{number:02}-{job_hash}"
                for labels_hash in self.training_hashes[number]
                for job_hash in [compute_fingerprint(config_hash, seed, labels_hash)]
            )
            directory = _select_path(*paths, reuse=reuse_training)
            tasks = {}
            for condition, labels in round_.scoring_labels.items():
                hashes = self.scoring_hashes[number, condition]
                paths = (directory / "scores" / f"{condition}-{value}.json" for value in hashes)
                tasks[condition] = ScoringTask(_select_path(*paths, reuse=reuse_scores), labels)
            labels = round_.training_labels
            jobs.append(
                StudyJob(name, number, seed, directory, options, config_hash, labels, tasks)
            )
        return jobs


def _select_path(current: Path, first_release: Path, *, reuse: bool) -> Path:
    return first_release if reuse and first_release.exists() else current


def _build_training_options(
    study: Study, detector: DetectorSpec, imports: Sequence[str]
) -> TrainingOptions:
    # The study draws the splits, so the config's own split rule must not redraw them.
    cfg_options = {**detector.cfg_options, "split.redraw": False}
    if not any(key.startswith("calibration") for key in cfg_options):
        cfg_options["calibration"] = False
    return TrainingOptions(
        config=study.select_config(detector),
        cfg_options=cfg_options,
        imports=tuple(imports),
        epochs=study.epochs,
        minutes=study.minutes,
        weights=study.weights,
        gsd=study.gsd,
    )


def _reject_leaking_weights(weights_file: Path, data: StudyData) -> None:
    training_digests = _read_training_digests(weights_file, compute_file_digest(weights_file))
    if leaked := training_digests & {sample.digest for sample in data.all_samples}:
        raise ConfigError(
            f"{weights_file} was trained on {format_count(len(leaked), 'image')} of this data, "
            "which would leak into the test splits. Pass other --weights."
        )


@cache
def _read_training_digests(weights_file: Path, file_digest: str) -> set[str]:
    """Return the digests of a checkpoint's training images. ``file_digest`` keys the cache."""
    from mmgdv.checkpoint.initial_weights import read_initial_weights

    metadata = read_initial_weights(str(weights_file), backbone_only=False).metadata
    keys = (*metadata.pretrained_on, *metadata.splits.get("train", ()))
    return {key.partition(" ")[0] for key in keys}
