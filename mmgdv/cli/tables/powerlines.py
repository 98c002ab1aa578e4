"""Results of the commands that read tower layers."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from mmgdv.cli.tables.common import print_table
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_list

if TYPE_CHECKING:
    from mmgdv.apis.compare import CompareResult
    from mmgdv.apis.lines import LinesResult

_MAX_OFFSET_ROWS = 20


def print_lines(result: LinesResult) -> None:
    print(result.summary)
    print(f"Wrote {result.out}.")


def print_changes(result: CompareResult) -> None:
    print_table(["status", "towers"], ([name, f"{n:,}"] for name, n in result.counts.items()))
    groups = defaultdict(list)
    for offset in result.offsets:
        groups[offset.acquisition].append(offset)
    names = {
        key: format_list([scene.source or "all" for scene in groups[key]], 1) for key in groups
    }
    largest = sorted(
        (scenes[0] for scenes in groups.values()),
        key=lambda offset: -math.hypot(offset.east_m, offset.north_m),
    )
    rows = [
        [
            names[scene.acquisition],
            *(f"{m:z.1f}" for m in (scene.east_m, scene.north_m)),
            f"{scene.towers:,}",
        ]
        for scene in largest[:_MAX_OFFSET_ROWS]
        if scene.towers
    ]
    if rows:
        print()
        print_table(["scene", "offset east, m", "north, m", "towers that agree"], rows)
    if len(largest) > _MAX_OFFSET_ROWS:
        print("These are the largest. A GeoPackage has all, in its table offsets.")
    if unknown := [names[offset.acquisition] for offset in largest if not offset.towers]:
        print(f"No offset is established, so none is removed, for: {format_list(unknown)}.")
    print(result.summary)
    print(f"Wrote {result.out}.")
    for note in result.notes:
        logger.info(note)
