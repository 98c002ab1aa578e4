"""Trains one config from each directory of the installed MMDetection and MMYOLO. Needs fork().

    python benchmarks/upstream_configs.py OUTPUT [--only DIRECTORY ...] [--index N]

A directory counts if it has a config whose model predicts boxes without masks or text. The one
with the shortest path, usually the base config, goes through the entry point of tools/train.py:
two steps from scratch on synthetic images, and a validation. `mmgdv.test` then reloads best.pth.
OUTPUT keeps each directory's log and result, and a rerun skips the directories that have one.
"""

import argparse
import json
import os
import re
import sys
import traceback
from collections import Counter
from importlib.resources import files
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from mmengine.config import Config

import mmgdv
from mmgdv.cli.mmdet_style import run_train_tool
from mmgdv.compat.fast_import import enable_gc_freeze, import_without_gc
from mmgdv.datasets.synthetic import write_synthetic_dataset

IMAGE_PX, BATCH_SIZE, PROPOSAL_COUNT = 64, 2, 16
PRELOADED_MODULES = (
    "mmgdv.apis.test",
    "mmgdv.apis.train",
    "mmdet.engine",
    "mmyolo.datasets",
    "torch._dynamo",
    "torchvision",
)
# Matches the repr of a model that predicts masks, reads text or embeds identities.
OTHER_TASKS = re.compile(
    r"'(mask_head|loss_mask|panoptic_head|language_model)': [\[{]|'mask_on': True|^.{,10}BaseReID"
)


def list_directories() -> dict[str, Path]:
    return {
        f"{package}/{directory.name}": directory
        for package in ("mmdet", "mmyolo")
        for directory in sorted(Path(str(files(package)), ".mim", "configs").iterdir())
        if directory.is_dir() and directory.name != "_base_"
    }


def read_config(file: Path) -> dict:
    try:
        return Config.fromfile(file, import_custom_modules=False).to_dict()
    except FileNotFoundError:  # Its base is missing from the upstream wheel.
        return {}
    except mmgdv.MMGDVError:  # Its base is in a missing package. It counts, as refused.
        return dict(model=dict(type="unknown"))


def is_box_detector(file: Path) -> bool:
    model = read_config(file).get("model") or {}
    return "type" in model and not OTHER_TASKS.search(repr(model))


def build_options(config: dict) -> list[str]:
    """Return the ``--cfg-options`` that make a run cheap."""
    return [
        "calibration=False",
        *([f"train_dataloader.batch_size={BATCH_SIZE}"] if "train_dataloader" in config else []),
        *(
            f"model.{section}.{stage}.max_per_img={PROPOSAL_COUNT}"
            for section, stage in (("train_cfg", "rpn_proposal"), ("test_cfg", "rpn"))
            if (config["model"].get(section) or {}).get(stage)
        ),
    ]


def select_config(directory: Path, index: int) -> Path | None:
    """Return the box detector at ``index`` in order of path length. The index wraps around."""
    paths = sorted(directory.rglob("*.py"), key=lambda file: (len(str(file)), file))
    configs = list(islice(filter(is_box_detector, paths), index + 1))
    return configs[index % len(configs)] if configs else None


def train_and_reload(config: Path, data: Path) -> tuple[str, str]:
    """Return "trained", "refused" or "failed", and the reason for the last two."""
    os.environ["MMGDV_DEBUG"] = "1"  # The command raises its error instead of printing it.
    with TemporaryDirectory() as run:
        arguments = [config, "--data", data, "--work-dir", run, "--epochs", 1, "--weights", "none"]
        options = build_options(read_config(config))
        try:
            run_train_tool([*map(str, arguments), "--cfg-options", *options])
            mmgdv.test(run)
        except Exception as error:
            traceback.print_exc()
            # A refusal is mmgdv's own error, raised before the run's config is written.
            is_own = isinstance(error, mmgdv.MMGDVError) and not error.__cause__
            status = "refused" if is_own and not Path(run, "config.py").exists() else "failed"
            return status, " ".join(str(error).replace(str(config), config.name).split())
    return "trained", ""


def run_directory(directory: Path, index: int, data: Path, result_file: Path) -> None:
    """Write the directory's result from a child process, which reuses this one's imports."""
    sys.stdout.flush()
    if pid := os.fork():
        os.waitpid(pid, 0)
        return
    try:
        with result_file.with_suffix(".log").open("w") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        result = {}
        if config := select_config(directory, index):
            result = dict(config=config.name)
            result["status"], result["reason"] = train_and_reload(config, data)
            result["cpu_seconds"] = round(sum(os.times()[:4]))
        result_file.write_text(json.dumps(result))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", metavar="DIRECTORY", help="such as mmdet/rtmdet")
    parser.add_argument("--index", type=int, default=0, help="1 for each directory's second config")
    args = parser.parse_args()
    directories = list_directories()
    if unknown := set(args.only or ()) - directories.keys():
        parser.error(f"--only names unknown directories: {', '.join(sorted(unknown))}")
    if not (data := args.output / "data").exists():
        write_synthetic_dataset(data, dict(train=2 * BATCH_SIZE, val=2, test=1), IMAGE_PX, seed=0)
    enable_gc_freeze()
    for module in PRELOADED_MODULES:
        import_without_gc(module)

    counts, cpu_seconds = Counter[str](), 0
    print("| Directory | Config | Result | Reason |\n|---|---|---|---|")
    for name in args.only or directories:
        result_file = args.output / f"{name.replace('/', '-')}-{args.index}.json"
        if not result_file.exists():
            run_directory(directories[name], args.index, data, result_file)
        crash = dict(config="", status="failed", reason="The process ended without a result.")
        if result := json.loads(result_file.read_text()) if result_file.exists() else crash:
            counts[result["status"]] += 1
            cpu_seconds += result.get("cpu_seconds", 0)
            print(f"| {name} | {result['config']} | {result['status']} | {result['reason']} |")
    print(
        f"\nOf {counts.total()} directories, {counts['trained']} trained, {counts['refused']} were "
        f"refused and {counts['failed']} failed, in {cpu_seconds} CPU seconds."
    )
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
