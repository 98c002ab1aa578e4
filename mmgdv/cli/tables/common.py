"""The table layout that all commands share."""

from collections.abc import Iterable

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    output = Console(markup=False, highlight=False, emoji=False)
    output.width = max(output.width, 200)
    output.print(table)
