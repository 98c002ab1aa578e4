"""Arguments of the commands that read tower layers."""

from argparse import ArgumentParser, BooleanOptionalAction

from mmgdv.cli.arguments.common import VECTOR_FORMATS, add_output_arguments

_TOWERS = "a layer or table of points, such as mmgdv detect writes"


def add_lines_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("towers", metavar="TOWERS", help=_TOWERS)
    add_output_arguments(parser, f"{VECTOR_FORMATS}; only .gpkg has more than the spans")
    _add_point_arguments(parser, "the field for from_id and to_id")


def add_compare_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("towers", metavar="TOWERS", help=_TOWERS)
    add("register", metavar="REGISTER", help="a GIS layer, an OpenStreetMap extract, CSV or XLSX")
    add_output_arguments(parser, VECTOR_FORMATS)
    for name in ("matched", "moved"):
        text = f"the maximum distance for {name} (default: from the register's local spacing)"
        add(f"--{name}", type=float, metavar="METRES", help=text)
    add("--footprint", metavar="LAYER", help="the searched area (default: the one of TOWERS)")
    add(
        "--offsets",
        action=BooleanOptionalAction,
        help="whether a common shift of the towers is the imagery's (default: from the evidence)",
    )
    _add_point_arguments(parser, "the register's field for register_id")


def add_convert_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="a .gpkg of detect, lines or compare")
    add_output_arguments(parser, VECTOR_FORMATS)


def _add_point_arguments(parser: ArgumentParser, field: str) -> None:
    parser.add_argument("--id-field", metavar="NAME", help=f"{field} (default: inferred)")
    parser.add_argument("--crs", metavar="CRS", help="for a file with no CRS, as in EPSG:32633")
