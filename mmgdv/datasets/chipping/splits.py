"""Assignment of tiles to train, val and test, so that no two splits cover the same area."""

from pathlib import Path

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmgdv.datasets.chipping.plan import Tile, TileKind
from mmgdv.datasets.labels import SPLITS, Sample
from mmgdv.datasets.splitting.grouping import assign_groups_to_splits
from mmgdv.datasets.splitting.rule import SplitRule, compute_held_out_sizes
from mmgdv.vector.crs import Geometries

_MAX_SCENE_OVERLAP = 0.5  # Scenes that share more of the smaller one's area form one group.
_MAX_TILE_OVERLAP = 1e-4  # A smaller overlap, as a fraction of a tile, is a rounding error.
# A review yields few labels, so none is spent on a test split, and val needs a larger fraction.
_PARTIAL_RATIOS = dict(train=4.0, val=1.0, test=0.0)


def assign_splits(
    tiles: list[Tile], outlines_lonlat: dict[str, Geometries | None], seed: int, is_partial: bool
) -> tuple[list[Tile], str]:
    """Set each tile's split: by scene or, if all scenes form one group, by strip.

    Args:
        tiles: The tiles of all scenes, which are modified in place.
        outlines_lonlat: The outline of each scene by name, or None if it has no georeference.
        seed: The seed of the assignment by scene.
        is_partial: Whether the tiles are from a review. They are then split by tile, so that the
            model adapts to every scene and val represents every scene.

    Returns:
        The tiles that remain after removing overlaps between splits, and the value of
        ``ChipResult.split_by``.
    """
    if is_partial:
        split_by = _split_review(tiles, seed)
    else:
        split_by = _split_scenes(tiles, outlines_lonlat, seed)
    return _remove_leaking_tiles(tiles, outlines_lonlat), split_by


def _split_scenes(
    tiles: list[Tile], outlines_lonlat: dict[str, Geometries | None], seed: int
) -> str:
    groups = _group_overlapping(outlines_lonlat, _MAX_SCENE_OVERLAP)
    for tile in tiles:
        tile.group = groups[tile.scene]
    ratios = dict(zip(SPLITS, SplitRule().ratios, strict=True))
    if len(set(groups.values())) == 1:
        return _split_by_strip(tiles, ratios)
    _split_by_group(tiles, ratios, seed)
    return "scene"


def _split_review(tiles: list[Tile], seed: int) -> str:
    """Split the groups of overlapping tiles, separately for those with and without an object."""
    names = [f"{tile.scene} at {tile.window.left}, {tile.window.top}" for tile in tiles]
    footprints = {name: tile.footprint_lonlat for name, tile in zip(names, tiles, strict=True)}
    groups = _group_overlapping(footprints, _MAX_TILE_OVERLAP)
    for name, tile in zip(names, tiles, strict=True):
        tile.group = groups[name]
    object_groups = {tile.group for tile in tiles if tile.has_object}
    if len(object_groups) <= 1:
        return _split_by_strip(tiles, _PARTIAL_RATIOS)
    for has_object in (True, False):
        stratum = [tile for tile in tiles if (tile.group in object_groups) == has_object]
        _split_by_group(stratum, _PARTIAL_RATIOS, seed)
    return "tile"


def _group_overlapping(
    outlines_lonlat: dict[str, Geometries | None], max_overlap: float
) -> dict[str, str]:
    """Map the name of each outline to the first name in its group.

    Two outlines are in one group if they share more than ``max_overlap`` of the smaller one.
    """
    names, outlines = list(outlines_lonlat), np.array(list(outlines_lonlat.values()), object)
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    smaller_area = np.minimum(shapely.area(outlines[first]), shapely.area(outlines[second]))
    is_edge = shapely.area(outlines[first] & outlines[second]) > max_overlap * smaller_area
    edges = first[is_edge], second[is_edge]
    graph = coo_array((is_edge[is_edge], edges), shape=(len(names),) * 2)
    labels = connected_components(graph, directed=False)[1]
    first_indices = np.unique(labels, return_index=True)[1][labels]
    return {name: names[index] for name, index in zip(names, first_indices, strict=True)}


def _split_by_group(tiles: list[Tile], ratios: dict[str, float], seed: int) -> None:
    # The splitter takes samples, so each tile is represented by one that is named by its index.
    samples = [
        Sample(Path(str(index)), Path(), tile.boxes, scene=tile.group)
        for index, tile in enumerate(tiles)
    ]
    target_sizes = compute_held_out_sizes(len(tiles), ratios)
    splits = assign_groups_to_splits(
        samples, target_sizes, lambda sample: sample.scene, seed, allow_oversized_group=True
    )
    for split, split_samples in splits.items():
        for sample in split_samples:
            tiles[int(sample.image.name)].split = split


def _split_by_strip(tiles: list[Tile], ratios: dict[str, float]) -> str:
    """Divide the tiles along the longer axis into train, val and test, counting only grid tiles."""
    centers = shapely.get_coordinates(shapely.centroid([tile.footprint_lonlat for tile in tiles]))
    axis = np.ptp([(tile.window.left, tile.window.top) for tile in tiles], axis=0).argmax()
    grid_tile_count = sum(tile.kind is TileKind.GRID for tile in tiles)
    target_sizes = compute_held_out_sizes(grid_tile_count, ratios)
    pending_splits = [split for split, size in reversed(target_sizes.items()) for _ in range(size)]
    # At least one grid tile must remain for training.
    pending_splits = pending_splits[max(0, len(pending_splits) - grid_tile_count + 1) :]
    for index in np.argsort(centers[:, axis], kind="stable")[::-1]:
        tile = tiles[index]
        tile.split = pending_splits[0] if pending_splits else "train"
        tile.group = f"{tile.group}, {tile.split} strip"
        if tile.kind is TileKind.GRID:
            pending_splits = pending_splits[1:]
    return "strips of the ground"


def _remove_leaking_tiles(
    tiles: list[Tile], outlines_lonlat: dict[str, Geometries | None]
) -> list[Tile]:
    """Of two overlapping tiles in different splits, keep the lower kind, then the held-out one."""
    footprints = np.array([tile.footprint_lonlat for tile in tiles], object)
    first, second = shapely.STRtree(footprints).query(footprints, "intersects")
    overlap_area = shapely.area(footprints[first] & footprints[second])
    is_overlap = overlap_area > _MAX_TILE_OVERLAP * shapely.area(footprints[first])
    priorities = [(tile.kind, tile.split == "train", index) for index, tile in enumerate(tiles)]
    pairs = zip(first[is_overlap], second[is_overlap], strict=True)
    removed_indices = set()
    for index, other_index in sorted(pairs, key=lambda pair: priorities[pair[0]]):
        tile, other = tiles[index], tiles[other_index]
        are_georeferenced = None not in (outlines_lonlat[tile.scene], outlines_lonlat[other.scene])
        is_same_frame = tile.scene == other.scene or are_georeferenced
        if index not in removed_indices and is_same_frame and tile.split != other.split:
            removed_indices.add(other_index)
    return [tile for index, tile in enumerate(tiles) if index not in removed_indices]
