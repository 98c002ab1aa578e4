"""A table of strings that can be formatted as Markdown or LaTeX."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

EMPTY_CELL = "–"  # noqa: RUF001
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
    EMPTY_CELL: "--",
    "\n": " ",
}


@dataclass(frozen=True)
class TextTable:
    """A table with a title and a footnote. Its strings are plain text, escaped on output."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def to_markdown(self) -> str:
        def format_row(cells: Iterable[str]) -> str:
            return f"| {' | '.join(map(_escape_markdown, cells))} |"

        separator = "|---" * len(self.headings) + "|"
        body = [format_row(self.headings), separator, *map(format_row, self.rows)]
        parts = f"## {_escape_markdown(self.title)}", "\n".join(body), _escape_markdown(self.note)
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self) -> str:
        def format_row(cells: Iterable[str]) -> str:
            return " & ".join(map(_escape_latex, cells)) + r" \\"

        lines = [
            r"\begin{table*}\centering\small",
            rf"\caption{{{_escape_latex(f'{self.title}. {self.note}'.strip())}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}",
            r"\toprule",
            format_row(self.headings),
            r"\midrule",
            *map(format_row, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    """Escape special characters, except underscores inside a word, which are not markup."""
    return re.sub(
        r"[\\`*\[\]<>|&$~!]|(?<!\w)_+|_+(?!\w)",
        lambda match: "".join(f"\\{character}" for character in match[0]),
        text.replace("\n", " "),
    )


def _escape_latex(text: str) -> str:
    """Escape special characters, and typeset the sign of a negative number as a minus."""
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text.translate(str.maketrans(_LATEX_ESCAPES)))
