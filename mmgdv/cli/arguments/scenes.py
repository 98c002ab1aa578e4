"""Arguments of the commands that read rasters."""

from argparse import SUPPRESS, ArgumentParser

from mmgdv.cli.arguments.common import (
    VECTOR_FORMATS,
    add_import_argument,
    add_output_arguments,
    add_slurm_argument,
)

_RASTERS = "rasters, directories, zips, URLs, STAC documents or XYZ templates"


def add_chip_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scenes", nargs="+", metavar="SCENE", help=_RASTERS)
    add("--labels", required=True, metavar="LAYER", help="polygons, points or reviewed towers")
    add("--changes", metavar="FILE", help="a result of compare, whose matches count as accepted")
    add("--out", required=True, metavar="DIR", help="a new directory for images and COCO files")
    add("--size", type=int, default=SUPPRESS, metavar="PX", help="the tile side (default: 512)")
    add("--gsd", type=float, metavar="METRES", help="the size of a pixel (default: the scenes')")
    add("--class-field", metavar="NAME", help="default: class, if the layer has it")
    add("--box", type=float, metavar="METRES", help="the side of the box around each point")
    add(
        "--empty",
        type=float,
        default=SUPPRESS,
        metavar="FRACTION",
        help="the fraction of tiles with no object (default: 0.2)",
    )
    add("--seed", type=int, default=SUPPRESS, metavar="S", help="default: 0")
    _add_raster_arguments(parser, "in which every tower is labelled")


def add_detect_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="towers_v1, a checkpoint, or a file from mmgdv export")
    add("inputs", nargs="+", metavar="INPUT", help=_RASTERS)
    add_output_arguments(parser, f"{VECTOR_FORMATS}; FILE.html is the review page")
    add("--score", type=float, metavar="S", help="the minimum score (default: the model's)")
    add("--truth", metavar="LAYER", help="the ground truth, for recall and false positives")
    add("--classes", metavar="NAME,NAME", help="the only classes to report (default: all)")
    add("--gsd", type=float, metavar="METRES", help="the resolution of images with no georeference")
    add(
        "--model-gsd",
        type=float,
        metavar="METRES",
        help="the resolution of a model that records none",
    )
    _add_raster_arguments(parser, "to search")
    add(
        "--no-screener",
        dest="screener",
        action="store_false",
        help="run the detector on the whole area",
    )
    add("--runtime", default="auto", help="int8, float or torch (default: the fastest)")
    add_slurm_argument(parser)
    add_import_argument(parser)


def _add_raster_arguments(parser: ArgumentParser, area: str) -> None:
    def parse_bands(text: str) -> list[int]:
        return list(map(int, text.split(",")))

    add = parser.add_argument
    add("--aoi", metavar="LAYER", help=f"polygons around the area {area}")
    add(
        "--buffer",
        type=float,
        metavar="METRES",
        help="extend --aoi this far; it may then hold lines or points",
    )
    add("--bands", type=parse_bands, metavar="R,G,B", help="default: those that the files name")
    add("--crs", metavar="CRS", help="for rasters with none or a wrong one, as in EPSG:32633")
