"""The job that searches one chunk: a run of consecutive blocks, each of which is saved at once."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.deploy.backends.loader import SceneModel, load_scene_model
from mmgdv.inference.class_filter import get_resolution_limits, select_classes
from mmgdv.inference.journal import (
    COMPLETE_BLOCKS_SUFFIX,
    INCOMPLETE_BLOCKS_SUFFIX,
    Journal,
    iter_records,
)
from mmgdv.inference.planning import AcquisitionPlan, Block
from mmgdv.inference.sliding_window import BlockResult, SlidingWindowDetector
from mmgdv.raster.dataset_pool import DatasetPool, configure_block_cache, create_reader_threads
from mmgdv.raster.network import MAX_REMOTE_READS
from mmgdv.raster.read_options import ReadOptions
from mmgdv.utils.fileio import write_text
from mmgdv.utils.logging import logger
from mmgdv.utils.progress import show_progress
from mmgdv.utils.redaction import redact_urls
from mmgdv.utils.versioning import compute_fingerprint
from mmgdv.version import __version__

_MAX_QUEUED_BLOCKS = 1000


@dataclass(frozen=True, kw_only=True)
class DetectOptions:
    """The options that are common to all scenes of a run. `mmgdv.detect` describes most of them.

    Attributes:
        model_fingerprint: The hash of ``model_file`` and of the source code of ``imports``.
        score_threshold: The minimum score to report, or None for the model's default.
        image_gsd_m: The resolution of images that have no georeference.
        model_gsd_m: The training resolution of a model that records none.
        keep_low_scores: Whether ``--truth`` needs the detections below the threshold.
        prefer_gpu: Whether the workload is large enough for a GPU to be faster than the CPU.
    """

    model_file: Path
    model_fingerprint: str
    runtime: str
    imports: tuple[str, ...]
    use_screener: bool
    score_threshold: float | None
    bands: tuple[int, ...]
    crs: str | None
    image_gsd_m: float | None
    model_gsd_m: float | None
    classes: str | Sequence[str] | None
    keep_low_scores: bool
    prefer_gpu: bool

    def load_model(self) -> SceneModel:
        """Load the model once per process, and override its metadata with these options."""
        model = load_scene_model(
            self.model_file, self.model_fingerprint, self.runtime, self.imports, self.prefer_gpu
        )
        metadata = replace(model.metadata, gsd_m=model.metadata.gsd_m or self.model_gsd_m)
        if self.score_threshold is not None:
            metadata = replace(metadata, scene_threshold=self.score_threshold)
        return SceneModel(metadata, model.backend, model.screener if self.use_screener else None)

    def build_read_options(self, metadata: InferenceMetadata) -> ReadOptions:
        limits_m = get_resolution_limits(metadata, select_classes(metadata, self.classes))
        return ReadOptions(
            gsd_m=metadata.gsd_m,
            scale_factor=metadata.scale_factor,
            band_percentiles=metadata.band_percentiles,
            bands=self.bands,
            crs=self.crs,
            band_order_invariant=metadata.band_order_invariant,
            image_gsd_m=self.image_gsd_m,
            max_gsd_m=max(limits_m.values(), default=None),
        )

    def compute_fingerprint(self) -> str:
        """Hash the options. Moving the model or changing the hardware keeps the results valid."""
        relevant_options = replace(self, model_file=Path(), prefer_gpu=False)
        return compute_fingerprint(__version__, vars(relevant_options))


@dataclass(frozen=True)
class ChunkJob:
    """A picklable job that appends the result of each of its blocks to a journal.

    Attributes:
        plans: The acquisitions that the chunk touches, each with only the chunk's blocks.
        path_prefix: The path of the job's files, without their suffixes. No other run uses it.
        pool: The open datasets, whose caches the job shares if it runs in the planning process.
    """

    name: str
    plans: Sequence[AcquisitionPlan]
    options: DetectOptions
    path_prefix: Path
    pool: DatasetPool

    @property
    def complete_blocks_file(self) -> Path:
        return self.path_prefix.with_suffix(COMPLETE_BLOCKS_SUFFIX)

    @property
    def incomplete_blocks_file(self) -> Path:
        """The journal of the blocks with unreadable regions, which later runs search again."""
        return self.path_prefix.with_suffix(INCOMPLETE_BLOCKS_SUFFIX)

    @property
    def error_file(self) -> Path:
        return self.path_prefix.with_suffix(".error.txt")

    @property
    def is_done(self) -> bool:
        return self.path_prefix.with_suffix(".done").exists()

    def run(self) -> None:
        """Search the blocks. An unexpected error in one of them does not stop the others."""
        errors, reported_names = [], set[str]()
        for outcome in self._search_blocks():
            if isinstance(outcome, Exception):
                errors.append(outcome)
                continue
            for name, _, message in outcome.failures:
                if name not in reported_names:
                    reported_names.add(name)
                    logger.warning(f"{message} The search continues.")
        if errors:
            write_text(self.error_file, redact_urls(f"The search failed: {errors[0]!r}."))
        else:
            write_text(self.path_prefix.with_suffix(".done"), "")

    def _search_blocks(self) -> Iterator[BlockResult | Exception]:
        model = self.options.load_model()
        # Slurm may have requeued the job.
        saved_keys = {key for key, _ in iter_records([self.complete_blocks_file])}
        detectors = [
            SlidingWindowDetector(plan, model, self.pool, self.options.keep_low_scores)
            for plan in self.plans
        ]
        tasks = [
            _Task(detector, block)
            for detector, plan in zip(detectors, self.plans, strict=True)
            for block in plan.blocks
            if block.key not in saved_keys
        ]
        # Each thread reads its own block, so the additional threads read ahead.
        reads_network = any(plan.grid.acquisition.mosaic.reads_network for plan in self.plans)
        thread_count = model.backend.thread_count + reads_network * MAX_REMOTE_READS
        with (
            configure_block_cache(max(detector.estimate_cache_bytes() for detector in detectors)),
            closing(self.pool),
            closing(Journal(self.complete_blocks_file)) as complete_journal,
            closing(Journal(self.incomplete_blocks_file)) as incomplete_journal,
            show_progress(self.name, len(tasks)) as advance_progress,
            create_reader_threads(thread_count) as threads,
        ):
            run_task = partial(_run_task, complete_journal, incomplete_journal)
            for outcome in threads.map(run_task, tasks, buffersize=_MAX_QUEUED_BLOCKS):
                advance_progress()
                yield outcome


class _Task(NamedTuple):
    detector: SlidingWindowDetector
    block: Block


def _run_task(complete: Journal, incomplete: Journal, task: _Task) -> BlockResult | Exception:
    try:
        result = task.detector.detect_block(task.block)
    except Exception as error:
        return error.with_traceback(None)  # The frames would keep the block's pixels in memory.
    (incomplete if result.failures else complete).append(task.block.key, result.to_record())
    return result
