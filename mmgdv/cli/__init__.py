"""The ``mmgdv`` command. It parses arguments and prints results; the work is done elsewhere."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from mmgdv.cli import commands
from mmgdv.cli.arguments import models, powerlines, review, scenes
from mmgdv.compat.fast_import import enable_gc_freeze
from mmgdv.errors import MMGDVError
from mmgdv.version import __version__

_OUT_OF_MEMORY_MESSAGE = "Out of memory. Close other programs, or split the input."
_RESUME_HINTS = dict(  # The first option that the command has selects the hint.
    slurm="Rerun the same command to resume.",
    resume="Add --resume to continue from the last checkpoint.",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mmgdv", description="Find power-line towers in satellite and aerial imagery."
    )
    parser.add_argument("--version", action="version", version=f"mmgdv {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(group: Any, name: str, summary: str) -> argparse.ArgumentParser:
        return group.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )

    demo = add_command(
        subparsers, "demo", "run the whole workflow on synthetic images, in under three minutes"
    )
    data = add_command(subparsers, "data", "work with labelled images")
    data_commands = data.add_subparsers(title="commands", metavar="COMMAND", required=True)
    check = add_command(data_commands, "check", "report counts, box sizes, errors and leaks")
    chip = add_command(data_commands, "chip", "cut training tiles from rasters and a GIS layer")
    train = add_command(subparsers, "train", "train a detector on labelled images")
    test = add_command(subparsers, "test", "score a checkpoint")
    benchmark = add_command(
        subparsers, "benchmark", "compare detectors over repeated random splits"
    )
    export = add_command(subparsers, "export", "write a model as ONNX, for QGIS and other runtimes")
    detect = add_command(
        subparsers, "detect", "find the towers in rasters, and write them as a layer"
    )
    review_parser = add_command(
        subparsers, "review", "accept, reject and correct detections in a browser"
    )
    lines = add_command(subparsers, "lines", "join towers into spans and lines")
    compare = add_command(
        subparsers, "compare", "find what has changed between towers and a register"
    )
    convert = add_command(
        subparsers, "convert", "write a result in another format, such as KMZ or XLSX"
    )
    info = add_command(subparsers, "info", "show a model's size, and what it was trained on")
    for subparser, add_arguments, handler in (
        (demo, models.add_demo_arguments, commands.run_demo),
        (check, models.add_check_arguments, commands.run_check),
        (chip, scenes.add_chip_arguments, commands.run_chip),
        (train, models.add_train_arguments, commands.run_train),
        (test, models.add_test_arguments, commands.run_test),
        (benchmark, models.add_benchmark_arguments, commands.run_benchmark),
        (export, models.add_export_arguments, commands.run_export),
        (detect, scenes.add_detect_arguments, commands.run_detect),
        (review_parser, review.add_review_arguments, commands.run_review),
        (lines, powerlines.add_lines_arguments, commands.run_lines),
        (compare, powerlines.add_compare_arguments, commands.run_compare),
        (convert, powerlines.add_convert_arguments, commands.run_convert),
        (info, models.add_info_arguments, commands.run_info),
    ):
        add_arguments(subparser)
        subparser.set_defaults(handler=handler)
    return run_command(parser, argv)


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None = None) -> int:
    """Call the parser's ``handler`` and return the exit status. User errors print no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A class name may not fit the locale.
            stream.reconfigure(errors="backslashreplace")
    options = vars(parser.parse_args(argv))
    if argv is None:
        enable_gc_freeze()
    try:
        return options.pop("handler")(**options) or 0
    except (MMGDVError, MemoryError, OSError) as error:
        if os.environ.get("MMGDV_DEBUG"):
            raise
        message = _OUT_OF_MEMORY_MESSAGE if isinstance(error, MemoryError) else error
        print(f"mmgdv: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        hint = next((hint for option, hint in _RESUME_HINTS.items() if option in options), "")
        print(f"mmgdv: stopped. {hint}".strip(), file=sys.stderr)
        return 130
