"""Arguments that several groups of commands share."""

from argparse import ArgumentParser

VECTOR_FORMATS = "a .gpkg, .geojson, .shp, .fgb, .kml, .kmz, .csv, .xlsx or .osm file"


def add_output_arguments(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--out", required=True, metavar="FILE", help=help_text)
    parser.add_argument("--overwrite", action="store_true", help="replace it if it exists")


def add_slurm_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--slurm", nargs="*", metavar="KEY=VALUE", help="submit a job array, as in partition=gpu"
    )


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", help="write the result here too")


def add_import_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="load a module that registers your own blocks",
    )
