"""The handler of each command. Imports are deferred, so that ``--help`` starts quickly."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import mmgdv
from mmgdv.compat.fast_import import import_without_gc
from mmgdv.errors import ConfigError
from mmgdv.utils.fileio import is_within


def run_demo(**options: Any) -> None:
    from mmgdv.cli.tables.models import print_test

    print_test(mmgdv.demo(**options))


def run_check(data: str, sheet: str | None, json: str | None, overwrite: bool) -> int:
    from mmgdv.cli.tables.models import print_report
    from mmgdv.utils.overwrite import SAMPLE_GRID_TAG, is_replaceable, match_tag

    default = Path(f"{Path(data).resolve().stem}-contact-sheet.jpg")
    data_directory = Path(data) if Path(data).is_dir() else Path(data).parent
    is_user_file = not (overwrite or is_replaceable(default, match_tag(SAMPLE_GRID_TAG)))
    if sheet is None and (
        is_user_file or is_within(default, data_directory) or not os.access(".", os.W_OK)
    ):
        default = Path(tempfile.mkdtemp(prefix="mmgdv-"), default)
    report = mmgdv.check_data(data, sheet=sheet or default, json=json, overwrite=overwrite)
    print_report(report)
    return 1 if report.faults else 0


def run_chip(**options: Any) -> None:
    from mmgdv.cli.tables.scenes import print_chips

    print_chips(mmgdv.chip(**options))


def run_train(cfg_options: list[str], **options: Any) -> None:
    options.setdefault("started", time.monotonic())  # before PyTorch loads
    from mmgdv.cli.tables.models import print_training

    print_training(
        mmgdv.train(**_parse_class_map(options), cfg_options=_parse_key_values(cfg_options))
    )


def run_test(cfg_options: list[str], **options: Any) -> None:
    from mmgdv.cli.tables.models import print_test

    print_test(mmgdv.test(**_parse_class_map(options), cfg_options=_parse_key_values(cfg_options)))


def run_benchmark(
    cfg_options: list[str], slurm: list[str] | None, resume: bool, **options: Any
) -> int:
    from mmgdv.cli.tables.models import print_study

    options = _parse_class_map(options)
    result = mmgdv.benchmark(
        **options, cfg_options=_parse_key_values(cfg_options), slurm=_parse_slurm_options(slurm)
    )
    print_study(result)
    return 1 if result.failures else 0


def run_export(**options: Any) -> None:
    print(f"Wrote {mmgdv.export(**options)}.")


def run_detect(slurm: list[str] | None, **options: Any) -> int:
    from mmgdv.cli.tables.scenes import print_detection

    result = mmgdv.detect(**options, slurm=_parse_slurm_options(slurm))
    print_detection(result)
    return 1 if result.failures else 0


def run_review(**options: Any) -> None:
    mmgdv.review(**options)


def run_lines(**options: Any) -> None:
    from mmgdv.cli.tables.powerlines import print_lines

    print_lines(mmgdv.lines(**options))


def run_compare(**options: Any) -> None:
    from mmgdv.cli.tables.powerlines import print_changes

    print_changes(mmgdv.compare(**options))


def run_convert(**options: Any) -> None:
    print(f"Wrote {mmgdv.convert(**options)}.")


def run_info(cfg_options: list[str], **options: Any) -> None:
    from mmgdv.cli.tables.models import print_info

    print_info(mmgdv.info(**options, cfg_options=_parse_key_values(cfg_options)))


def _parse_class_map(options: dict[str, Any]) -> dict[str, Any]:
    """Return ``options`` with the ``FROM=TO`` pairs of ``class_map`` as a dict of strings."""
    class_map: dict[str, str] = {}
    for pair in options["class_map"] or ():
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new) or class_map.setdefault(old, new) != new:
            raise ConfigError(f"--class-map takes one FROM=TO pair for each class; got {pair!r}.")
    return {**options, "class_map": class_map}


def _parse_slurm_options(pairs: list[str] | None) -> dict[str, str] | None:
    """Keep each value as typed. The executor converts and validates it."""
    return None if pairs is None else dict(pair.partition("=")[::2] for pair in pairs)


def _parse_key_values(pairs: list[str]) -> dict[str, Any]:
    """Parse ``KEY=VALUE`` pairs as MMEngine does, so that ``a,b`` and ``[a,b]`` are lists."""
    options = {}
    for pair in pairs:
        dict_action = import_without_gc("mmengine.config").DictAction
        try:
            key, value = pair.split("=", 1)
            options[key] = dict_action._parse_iterable(value)
        except ValueError, AssertionError:
            raise ConfigError(f"--cfg-options takes KEY=VALUE pairs; got {pair!r}.") from None
    return options
