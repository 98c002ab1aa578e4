"""Division of the pending blocks into chunks, and execution of the chunks' jobs."""

import math
import uuid
from collections.abc import Mapping, Sequence
from itertools import batched, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from mmgdv.deploy.backends.loader import has_gpu
from mmgdv.executors.dispatch import run_jobs
from mmgdv.inference.jobs import ChunkJob, DetectOptions
from mmgdv.inference.journal import SLURM_SUBDIRECTORY, iter_records, list_block_journals
from mmgdv.inference.planning import AcquisitionPlan, Block
from mmgdv.inference.sliding_window import BlockFailure, BlockResult
from mmgdv.inference.thumbnails import unload_thumbnails
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.utils.text import format_count

MIN_CHUNK_BLOCKS = 100  # amortizes the start of a process
MAX_CHUNK_COUNT = 1000  # Slurm's default limit on the size of an array

type _PendingBlock = tuple[int, Block]
"""A block, after the index of its plan."""


def search_blocks(
    plans: Sequence[AcquisitionPlan],
    options: DetectOptions,
    directory: Path,
    pool: DatasetPool,
    slurm: Mapping[str, Any] | None,
) -> dict[str, BlockResult]:
    """Search the blocks that are not saved in ``directory``, and return all results by key.

    A result does not depend on its chunk, so a resumed run may use another executor. A block whose
    job fails gets a result that reports the whole block as a failure.
    """
    if slurm is not None:  # The jobs of an interrupted command may still be saving blocks.
        from mmgdv.executors.slurm import SlurmArray

        SlurmArray(directory / SLURM_SUBDIRECTORY, slurm).wait_for_previous_run()
    blocks = [(index, block) for index, plan in enumerate(plans) for block in plan.blocks]
    if not blocks:
        return {}
    results = _read_results(list_block_journals(directory), {block.key for _, block in blocks})
    pending = [(index, block) for index, block in blocks if block.key not in results]
    use_workers = slurm is None and options.prefer_gpu and has_gpu()
    chunk_size = len(pending)
    if use_workers or slurm is not None:
        chunk_size = max(MIN_CHUNK_BLOCKS, math.ceil(len(pending) / MAX_CHUNK_COUNT))
    chunks, run_id = list(batched(pending, chunk_size or 1, strict=False)), uuid.uuid4().hex[:8]
    jobs = [
        ChunkJob(
            name=f"chunk {number}" if len(chunks) > 1 else "Searching",
            plans=_select_plans(plans, chunk),
            options=options,
            path_prefix=directory / f"{run_id}-{number}",
            pool=pool,
        )
        for number, chunk in enumerate(chunks, 1)
    ]

    def describe_start(_: int) -> str:
        model = options.load_model()
        screener = " and its screener" if model.screener else ""
        resumed = f"; {len(results):,} more were done before" if results else ""
        blocks = format_count(len(pending), "block")
        return f"Searching {blocks} with {model.backend.name}{screener}{resumed}."

    messages = run_jobs(
        ChunkJob.run,
        jobs,
        use_workers=use_workers and len(jobs) > 1,
        slurm_options=slurm,
        slurm_directory=directory / SLURM_SUBDIRECTORY,
        describe_start=describe_start,
    )
    for job, chunk in zip(jobs, chunks, strict=True):
        journals = [job.incomplete_blocks_file, job.complete_blocks_file]
        results |= _read_results(journals, {block.key for _, block in chunk})
        for index, block in chunk:
            if block.key not in results:
                message = messages.get(job.name, f"{job.complete_blocks_file} is incomplete.")
                results[block.key] = _build_failed_result(plans[index], block, message)
    return results


def _read_results(journals: Sequence[Path], keys: set[str]) -> dict[str, BlockResult]:
    records = iter_records(journals)
    return {
        key: BlockResult.from_record(unload_thumbnails(record))
        for key, record in records
        if key in keys
    }


def _select_plans(
    plans: Sequence[AcquisitionPlan], chunk: Sequence[_PendingBlock]
) -> list[AcquisitionPlan]:
    return [
        plans[index].select_blocks([block for _, block in items])
        for index, items in groupby(chunk, itemgetter(0))
    ]


def _build_failed_result(plan: AcquisitionPlan, block: Block, message: str) -> BlockResult:
    names, core = plan.grid.acquisition.scene_names, plan.layout.get_core_polygon(block.window)
    failures = [BlockFailure(names[index], core, message) for index in block.part_indices]
    return BlockResult([], None, failures, "")
