"""``tools/train.py`` and ``tools/test.py``: mmgdv's commands, with MMDetection's flags as well."""

import time
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from mmgdv.cli import commands, run_command
from mmgdv.cli.arguments import models
from mmgdv.compat.fast_import import import_without_gc


def run_train_tool(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description="Train a detector.")
    models.add_train_arguments(parser)
    parser.add_argument(
        "--amp",
        action="store_true",
        help="mixed precision, which is the default of the shipped configs",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate by batch size"
    )
    _add_launcher(parser)
    parser.set_defaults(handler=_run_train)
    return run_command(parser, argv)


def run_test_tool(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description="Score a checkpoint.")
    models.add_test_arguments(parser, config_first=True)
    add = parser.add_argument
    add("--work-dir", metavar="DIR", help="for the log and the scores (default: work_dirs/CONFIG)")
    add("--out", metavar="FILE.pkl", help="dump the detections for MMDetection's offline tools")
    add("--show", action="store_true", help="open each image with its detections")
    add("--show-dir", metavar="DIR", help="save those images in DIR, under the log directory")
    add("--wait-time", type=float, default=2.0, metavar="SECONDS", help="for each image shown")
    add("--tta", action="store_true", help="also predict on each image's mirror image")
    _add_launcher(parser)
    parser.set_defaults(handler=_run_test)
    return run_command(parser, argv)


def _add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)


def _apply_launcher(launcher: str, local_rank: int, **options: Any) -> dict[str, Any]:
    import_without_gc("mmgdv.engine.dist").set_launcher_environment(launcher)
    return options


def _run_train(amp: bool, auto_scale_lr: bool, resume: bool | str, **options: Any) -> None:
    started = time.monotonic()
    options["cfg_options"] = [
        *options["cfg_options"],
        *(["optim_wrapper.precision=auto"] if amp else []),
        *(["auto_scale_lr.enable=True"] if auto_scale_lr else []),
    ]
    commands.run_train(
        resume=resume == "auto" or resume, started=started, **_apply_launcher(**options)
    )


def _run_test(**options: Any) -> None:
    options_class = import_without_gc("mmgdv.engine.test_options").MMDetTestOptions
    options["work_dir"] = options["work_dir"] or Path("work_dirs", Path(options["config"]).stem)
    extras = options_class(
        **{field.name: options.pop(field.name) for field in fields(options_class)}
    )
    commands.run_test(extras=extras, **_apply_launcher(**options))
