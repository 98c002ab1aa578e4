"""Results of the commands that read rasters."""

import shlex
from typing import TYPE_CHECKING

from mmgdv.cli.tables.common import print_table
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count

if TYPE_CHECKING:
    from mmgdv.apis.chip import ChipResult
    from mmgdv.inference.result import DetectResult


def print_detection(result: DetectResult) -> None:
    from mmgdv.inference.scoring import format_truth_table

    if result.truth:
        headings, *rows = format_truth_table(result.truth, result.threshold)
        print_table(headings, rows)
    print(result.summary)
    print(f"They are in {result.out}, and shown in {result.review}.")
    if result.out and result.out.suffix.lower() == ".gpkg":
        print(f"Review them with: mmgdv review {shlex.quote(str(result.out))}")
    if result.failures:
        scenes = format_count(len(result.failures), "scene")
        logger.info(f"{scenes} failed, wholly or in part. --overwrite redoes only what failed:")
    for cause in dict.fromkeys(result.failures.values()):
        logger.info(f"  {cause}")


def print_chips(result: ChipResult) -> None:
    rows = ([name, *(f"{n:,}" for n in counts)] for name, counts in result.splits.items())
    print_table(["", "tiles", "empty tiles", "boxes"], rows)
    size = f"{result.gsd_m:g} m a pixel" if result.gsd_m else "the images' own pixels"
    print(f"They are in {result.out}, at {size}, and split by {result.split_by}.")
