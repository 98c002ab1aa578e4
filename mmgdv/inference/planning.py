"""The plan of a search: the grid, the decoding and the blocks of each acquisition."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.errors import MMGDVError, OutputError, RasterError
from mmgdv.inference.journal import Journal, iter_records
from mmgdv.inference.tiling import TileLayout
from mmgdv.raster.acquisitions import Acquisition
from mmgdv.raster.areas import compute_search_area, crop_to_aoi
from mmgdv.raster.dataset_pool import DatasetPool, configure_block_cache
from mmgdv.raster.decoding import LandSampler
from mmgdv.raster.model_grid import ModelGrid, plan_model_grid
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.rescale import Decoding, LinearScaling
from mmgdv.raster.windows import ModelWindow, split_area
from mmgdv.utils.logging import logger
from mmgdv.utils.redaction import redact_urls
from mmgdv.utils.text import format_count
from mmgdv.utils.versioning import compute_fingerprint
from mmgdv.vector.crs import PIXELS, Geometries, bounds_to_polygons
from mmgdv.vector.layers import Layer
from mmgdv.visualization.review_images import SceneOverview

_DECODINGS_FILE = "decodings.jsonl"
_MIN_SAMPLE_SIDE_PX = 1024  # The pixel values of a smaller area of interest may not be typical.
_BLOCK_MARGIN_PX = 8  # Interpolation reads slightly beyond a block.


class Block(NamedTuple):
    """The smallest unit of work.

    Attributes:
        search_area: The polygons to search within ``window``, or None for all of it.
        part_indices: The parts of the mosaic that it may read.
        key: A hash of everything that determines its result.
    """

    window: ModelWindow
    search_area: Geometries | None
    part_indices: list[int]
    key: str


@dataclass(frozen=True)
class AcquisitionPlan:
    """All that is needed to search an acquisition. Its geometries are in model pixels.

    Attributes:
        read_options: They include the decoding, unless there are no blocks.
        blocks: The blocks in reading order.
    """

    grid: ModelGrid
    read_options: ReadOptions
    search_area: Geometries
    layout: TileLayout
    overview: SceneOverview
    blocks: Sequence[Block]

    @property
    def label(self) -> str:
        """The acquisition's name for the user."""
        acquisition = self.grid.acquisition
        if other_count := len(acquisition.mosaic.parts) - 1:
            return f"{acquisition.name} and {format_count(other_count, 'adjacent file')}"
        return acquisition.name

    @property
    def notes(self) -> list[str]:
        decoding = self.read_options.decoding
        return [*self.grid.notes, *(decoding.notes if isinstance(decoding, Decoding) else ())]

    def select_blocks(self, blocks: Sequence[Block]) -> Self:
        """Return a small plan with which a job can search ``blocks``, and do nothing else."""
        acquisition = self.grid.acquisition
        indices = {index for block in blocks for index in block.part_indices}
        acquisition = replace(acquisition, mosaic=acquisition.mosaic.select_parts(list(indices)))
        grid = replace(self.grid, acquisition=acquisition)
        return replace(self, grid=grid, search_area=None, blocks=blocks)


@dataclass(frozen=True)
class SurveyPlanner:
    """Plans the acquisitions of one run.

    Attributes:
        options_fingerprint: The hash of the model and of the options.
        directory: The progress directory, in which each decoding is saved.
    """

    metadata: InferenceMetadata
    read_options: ReadOptions
    options_fingerprint: str
    aoi: Layer | None
    directory: Path
    pool: DatasetPool

    def plan_acquisitions(
        self, acquisitions: Sequence[Acquisition]
    ) -> tuple[list[AcquisitionPlan], dict[str, str]]:
        """Return the plans, and the error message of each scene that has none, by scene name."""
        has_georeference = any(acquisition.crs != PIXELS for acquisition in acquisitions)
        overview_px = max(240, round(1000 / max(1, len(acquisitions)) ** 0.5))  # bounds the page
        plans, failures = [], dict[str, str]()
        with closing(_DecodingCache(self.directory / _DECODINGS_FILE)) as decodings:
            for acquisition in acquisitions:
                try:
                    if has_georeference and acquisition.crs == PIXELS:
                        raise RasterError(
                            f"{acquisition.file} has no georeference or no CRS, so it cannot be "
                            "written to one layer with georeferenced scenes. Search it in a "
                            "separate run."
                        )
                    plans.append(self._plan_acquisition(acquisition, overview_px, decodings))
                except OutputError:
                    raise
                except Exception as error:  # No error in one acquisition stops the others.
                    message = str(error)
                    if not isinstance(error, MMGDVError):
                        message = redact_urls(f"{acquisition.file} failed: {error!r}")
                    failures |= dict.fromkeys(acquisition.scene_names, message)
        return plans, failures

    def _plan_acquisition(
        self, acquisition: Acquisition, overview_px: int, decodings: _DecodingCache
    ) -> AcquisitionPlan:
        grid = plan_model_grid(crop_to_aoi(acquisition, self.aoi), self.read_options)
        area = compute_search_area(grid, self.aoi)
        layout = TileLayout.from_metadata(grid.size_model_px, self.metadata, area)
        overview = SceneOverview(area.bounds, overview_px)
        plan = AcquisitionPlan(grid, self.read_options, area, layout, overview, [])
        parts = split_area(grid, area, layout.block_size, layout.overlap_px)
        areas = {
            window: part
            for window, part in parts.items()
            if part is None or part.intersects(layout.get_core_polygon(window))
        }
        if not areas:
            return plan
        decoding = self._choose_decoding(grid, area, decodings)
        transform = [float(f"{value:.12g}") for value in grid.transform]
        fingerprint = compute_fingerprint(
            self.options_fingerprint, grid.acquisition.crs, grid.crs, transform, layout, decoding
        )
        blocks = _build_blocks(grid, areas, fingerprint)
        plan = replace(
            plan, read_options=replace(self.read_options, decoding=decoding), blocks=blocks
        )
        for note in plan.notes:
            logger.info(f"{plan.label}: {note}.")
        return plan

    def _choose_decoding(
        self, grid: ModelGrid, search_area: Geometries, decodings: _DecodingCache
    ) -> Decoding:
        """Sample the pixel values. With an area of interest, no pixels far from it are read."""
        mosaic = grid.acquisition.mosaic
        area = mosaic.extent
        if self.aoi is not None:
            nearby = shapely.make_valid(shapely.transform(search_area, grid.model_to_raster))
            is_small = nearby.area < _MIN_SAMPLE_SIDE_PX**2
            area &= nearby.buffer(_MIN_SAMPLE_SIDE_PX / 2) if is_small else nearby
        states = [(header.fingerprint, bounds) for header, bounds in mosaic.parts]
        key = compute_fingerprint(self.options_fingerprint, states, area.wkb_hex)
        if decoding := decodings.get(key):
            return decoding
        sampler = LandSampler(mosaic, self.pool, self.aoi and area)
        with configure_block_cache(0):
            decoding = self.read_options.resolve_decoding(sampler)
        if not sampler.failures:
            decodings.add(key, decoding)
        return decoding


class _DecodingCache:
    """The saved decodings, with which a resumed run does not sample its rasters again."""

    def __init__(self, file: Path) -> None:
        self._records, self._journal = dict(iter_records([file])), Journal(file)

    def get(self, key: str) -> Decoding | None:
        if key not in self._records:
            return None
        bands, scaling, notes = self._records[key]
        return Decoding(tuple(bands), scaling and LinearScaling(*map(tuple, scaling)), tuple(notes))

    def add(self, key: str, decoding: Decoding) -> None:
        self._journal.append(key, decoding)

    def close(self) -> None:
        self._journal.close()


def _build_blocks(
    grid: ModelGrid, areas: dict[ModelWindow, Geometries | None], fingerprint: str
) -> list[Block]:
    """Return the blocks. Each key depends only on the files that the block reads."""
    mosaic = grid.acquisition.mosaic
    part_indices: list[list[int]] = [[] for _ in areas]
    if len(mosaic.parts) == 1:
        part_indices = [[0]] * len(areas)
    else:
        margin = _BLOCK_MARGIN_PX * np.array([-1, -1, 1, 1])
        squares = bounds_to_polygons([window.bounds + margin for window in areas])
        envelopes = shapely.buffer(shapely.transform(squares, grid.model_to_raster), 2, quad_segs=1)
        for block_index, part_index in mosaic.part_tree.query(envelopes).T.tolist():
            part_indices[block_index].append(part_index)
    states = [compute_fingerprint(header.fingerprint, bounds) for header, bounds in mosaic.parts]
    blocks = []
    for (window, area), indices in zip(areas.items(), map(sorted, part_indices), strict=True):
        inputs = fingerprint, [states[index] for index in indices], area and area.wkb_hex
        key = f"{window.left},{window.top},{compute_fingerprint(inputs)}"
        blocks.append(Block(window, area, indices, key))
    return blocks
