"""Estimation of each acquisition's georeferencing offset from the register."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmgdv.powerlines.array_types import Indices
from mmgdv.powerlines.consensus import Consensus, ConsensusFinder
from mmgdv.utils.text import format_count, format_list

_MAX_UNSHIFTED_FRACTION = 0.02
_SHIFT_TOLERANCE_M = 5


@dataclass(frozen=True)
class Offset:
    """The displacement of a scene's towers from their register entries, in metres.

    Attributes:
        source: The scene, or None for towers without a ``source`` field.
        towers: The number of inliers in the acquisition. If it is 0, no offset is removed.
        acquisition: The name of the group of scenes that have a common estimate.
    """

    source: str | None
    east_m: float
    north_m: float
    towers: int
    acquisition: str | None = None


@dataclass(frozen=True)
class OffsetEstimate:
    """The accepted and the rejected shifts of all scenes.

    Attributes:
        offsets: The offset of each scene.
        rejected: The shifts that are attributed to the towers instead of the imagery.
        notes: A message for each rejected shift that the imagery could explain equally well.
    """

    offsets: list[Offset] = field(default_factory=list)
    rejected: list[Consensus] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _SceneGroup:
    """Scenes with a common offset. ``is_inferred`` is set if no footprint declares the group."""

    name: str | None
    sources: list[str | None]
    towers: Indices
    consensus: Consensus | None
    is_inferred: bool = False


def estimate_offsets(
    finder: ConsensusFinder,
    tower_sources: Sequence[str | None],
    acquisitions: Mapping[str | None, str | None],
    force: bool,
) -> OffsetEstimate:
    """Estimate one offset per acquisition, and accept those that the imagery must cause.

    Args:
        tower_sources: The scene of each found tower.
        acquisitions: The acquisition of each scene in the footprint, or None if it is unknown.
        force: Whether to accept every shift on which the majority of towers agree.
    """
    groups = _group_scenes(finder, tower_sources, acquisitions)
    estimate, offsets = OffsetEstimate(), {}
    for group in groups:
        shift, inlier_count = 0j, 0
        if consensus := group.consensus:
            unshifted_count = finder.count_unshifted(consensus, group.towers)
            if force or _is_imagery_offset(finder, group, consensus, unshifted_count, groups):
                shift, inlier_count = consensus.shift, len(consensus.towers)
            else:
                estimate.rejected.append(consensus)
                if not unshifted_count:
                    estimate.notes.append(_describe_ambiguity(group, consensus))
        for source in group.sources:
            offsets[source] = Offset(source, shift.real, shift.imag, inlier_count, group.name)
    estimate.offsets.extend(
        offsets[name] for name in dict.fromkeys([*tower_sources, *acquisitions])
    )
    return estimate


def _is_imagery_offset(
    finder: ConsensusFinder,
    group: _SceneGroup,
    consensus: Consensus,
    unshifted_count: int,
    groups: list[_SceneGroup],
) -> bool:
    if finder.is_negligible(consensus):
        return True
    # Imagery shifts as a whole, so towers on their entries contradict an offset.
    if unshifted_count >= max(2, _MAX_UNSHIFTED_FRACTION * len(consensus.towers)):
        return False
    if finder.excludes_moved_line(consensus):
        return True
    if unshifted_count or group.is_inferred:
        return False
    # A line's displacement does not change exactly at the boundary between two acquisitions.
    return any(
        other.consensus
        and abs(other.consensus.shift - consensus.shift) > abs(consensus.shift) / 2
        and finder.are_adjacent(consensus, other.consensus)
        for other in groups
    )


def _describe_ambiguity(group: _SceneGroup, consensus: Consensus) -> str:
    scenes = f" in {format_list(group.sources, 3)}" if any(group.sources) else ""
    return (
        f"{format_count(len(consensus.towers), 'tower')}{scenes} lie "
        f"{consensus.shift.real:z.1f} m east and {consensus.shift.imag:z.1f} m north of their "
        "entries, and no other tower shows whether the line moved or the imagery is shifted. They "
        "are reported as moved. Pass --offsets if the imagery is shifted, or --no-offsets if not."
    )


def _group_scenes(
    finder: ConsensusFinder,
    tower_sources: Sequence[str | None],
    acquisitions: Mapping[str | None, str | None],
) -> list[_SceneGroup]:
    towers_by_source: dict[str | None, list[int]] = defaultdict(list)
    for index, source in enumerate(tower_sources):
        towers_by_source[source].append(index)

    def build_group(name: str | None, sources: list[str | None]) -> _SceneGroup:
        towers = np.array([i for source in sources for i in towers_by_source[source]], np.intp)
        return _SceneGroup(name, sources, towers, finder.find_consensus(towers))

    sources_by_acquisition = defaultdict(list)
    for source in dict.fromkeys([*towers_by_source, *acquisitions]):
        sources_by_acquisition[acquisitions.get(source)].append(source)
    scenes = [build_group(name, [name]) for name in sources_by_acquisition.pop(None, [])]
    groups = [build_group(*item) for item in sources_by_acquisition.items()]

    # Without acquisitions, scenes with too few towers are pooled, and equal shifts are merged.
    pooled = [scene.name for scene in scenes if not scene.consensus]
    scenes = [scene for scene in scenes if scene.consensus]
    if pooled:
        scenes.append(build_group(pooled[0], pooled))
    shifts = np.array([scene.consensus.shift if scene.consensus else np.nan for scene in scenes])
    is_pending = np.ones(len(scenes), bool)
    for index, scene in enumerate(scenes):
        if is_pending[index]:
            is_member = is_pending & (abs(shifts - shifts[index]) <= _SHIFT_TOLERANCE_M)
            is_member[index] = True
            is_pending &= ~is_member
            sources = [name for i in np.flatnonzero(is_member) for name in scenes[i].sources]
            groups.append(scene if sources == scene.sources else build_group(scene.name, sources))
            groups[-1].is_inferred = len(sources) > 1
    return groups
