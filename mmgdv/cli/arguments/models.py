"""Arguments of the commands that read labelled images or models."""

from argparse import SUPPRESS, ArgumentParser

from mmgdv.cli.arguments.common import (
    add_import_argument,
    add_json_argument,
    add_output_arguments,
    add_slurm_argument,
)

_CONFIG = "a config file, or a built-in name such as yolov9_gdv_plus_s"

_DATA = "a directory or a label file: COCO, VOC, YOLO or LabelMe"


def add_demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the output directory (default: mmgdv-demo)")
    parser.add_argument(
        "--minutes",
        type=float,
        default=SUPPRESS,
        metavar="M",
        help="the training time (default: 2)",
    )


def add_check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument(
        "--sheet", metavar="FILE", help="the contact sheet (default: <DATA>-contact-sheet.jpg here)"
    )
    add_json_argument(parser)
    _add_overwrite_argument(parser)


def add_train_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help=_CONFIG)
    _add_data_arguments(parser, "the config's")
    add("--work-dir", metavar="DIR", help="the output directory (default: work_dirs/CONFIG)")
    _add_training_arguments(parser, "the whole command")
    add(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="continue from DIR/last.pth, or from FILE",
    )
    add(
        "--logger",
        action="append",
        default=[],
        metavar="NAME",
        help="also log to tensorboard, wandb, mlflow or another MMEngine backend; repeatable",
    )
    add("--dry-run", action="store_true", help="only print the settings and the estimated time")
    _add_model_arguments(parser)


def add_test_arguments(parser: ArgumentParser, config_first: bool = False) -> None:
    add = parser.add_argument
    if config_first:
        add("config", metavar="CONFIG", help=_CONFIG)
    add(
        "checkpoint",
        metavar="CHECKPOINT",
        help="such as a run's best.pth, or a .json file of COCO results from any framework",
    )
    _add_data_arguments(parser, "what it was trained on")
    add("--split", choices=("train", "val", "test", "all"), help="default: test")
    add(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the confidence threshold of precision and F1 (default: the checkpoint's)",
    )
    add_json_argument(parser)
    add("--predictions", metavar="FILE", help="write the detections as COCO results")
    add("--picture", metavar="FILE", help="draw some predictions beside the ground truth")
    _add_overwrite_argument(parser)
    if not config_first:
        add("--config", metavar="CONFIG", help="use this instead of the checkpoint's own")
    _add_model_arguments(parser)


def add_benchmark_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", metavar="STUDY", help="a study file, or a built-in name such as quick")
    _add_data_arguments(parser)
    add("--work-dir", metavar="DIR", help="the output directory (default: work_dirs/STUDY)")
    add("--detectors", metavar="NAME,NAME", help="names or config files, instead of the study's")
    add("--rounds", type=int, metavar="N", help="default: the study's, or 10")
    add("--recipe", choices=("default", "paper", "epd"), help="mmgdv's settings, or a paper's")
    add("--scene-pattern", metavar="REGEX", help="its first group is the scene in an image's name")
    add("--test-data", metavar="DATA", help="a data set that is only tested on, as EPD-C is")
    _add_training_arguments(parser, "each job's training")
    add("--resume", action="store_true", help="run the unfinished jobs, which is the default")
    add_slurm_argument(parser)
    add(
        "--jobs-per-gpu",
        type=int,
        default=1,
        metavar="N",
        help="how many jobs share each GPU, or the CPU without one (default: 1)",
    )
    add("--dry-run", action="store_true", help="only list the jobs, and estimate their hours")
    add(
        "--export-splits",
        metavar="DIR",
        help="only write each round's split, as COCO files and for Ultralytics",
    )
    _add_overwrite_argument(parser)
    _add_model_arguments(parser)


def add_export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="such as a run's best.pth")
    add_output_arguments(parser, "an .onnx file")
    add_import_argument(parser)


def add_info_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config_or_model", metavar="CONFIG_OR_MODEL", help=f"a checkpoint, {_CONFIG}")
    add("--classes", type=int, metavar="N", help="the class count, for a config")
    add(
        "--size",
        type=int,
        default=SUPPRESS,
        metavar="PX",
        help="the input size for GFLOPs (default: 640)",
    )
    add_json_argument(parser)
    _add_overwrite_argument(parser)
    _add_model_arguments(parser)


def _add_training_arguments(parser: ArgumentParser, time_limit_scope: str) -> None:
    add, length = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    length(
        "--epochs",
        type=int,
        metavar="N",
        help="default: the config's; 100, or more for little data",
    )
    length("--minutes", type=float, metavar="M", help=f"a time limit for {time_limit_scope}")
    add("--weights", metavar="FILE|none", help="a checkpoint or backbone to start from, or none")
    add("--gsd", type=float, metavar="METRES", help="the images' resolution, in metres per pixel")
    add("--seed", type=int, metavar="S", help="the seed of the split and the training (default: 0)")


def _add_data_arguments(parser: ArgumentParser, default: str = "") -> None:
    help_text = f"{_DATA} (default: {default})" if default else _DATA
    parser.add_argument(
        "--data",
        action="append",
        metavar="DATA",
        required=not default,
        help=f"{help_text}; repeatable",
    )
    parser.add_argument(
        "--class-map",
        action="extend",
        nargs="+",
        metavar="FROM=TO",
        help="rename or merge the data's classes",
    )
    parser.add_argument(
        "--skip-bad", action="store_true", help="skip invalid boxes and images, and list them"
    )


def _add_overwrite_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that are not earlier results"
    )


def _add_model_arguments(parser: ArgumentParser) -> None:
    add_import_argument(parser)
    parser.add_argument(
        "--cfg-options",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change the config, as in input_size=512 train_dataloader.batch_size=4",
    )
