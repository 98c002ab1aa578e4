"""Arguments of ``mmgdv review``."""

from argparse import ArgumentParser


def add_review_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "towers", metavar="TOWERS", help="a GeoPackage from mmgdv detect; decisions are saved in it"
    )
    add("--scenes", nargs="+", metavar="INPUT", help="the rasters, if they have moved since detect")
    add("--lines", metavar="FILE", help="a GeoPackage from mmgdv lines, to review its gaps")
    add("--changes", metavar="FILE", help="an output of mmgdv compare, to review missing entries")
    add("--port", type=int, default=0, metavar="N", help="the TCP port (default: a free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the URL")
