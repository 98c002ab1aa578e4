"""Formatting of names, counts and lists for messages."""

import re
from collections.abc import Sequence


def replace_surrogates(text: str) -> str:
    """Replace the surrogate escapes of an undecodable file name with U+FFFD."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def format_count(number: int, noun: str) -> str:
    """Return a count with its noun, such as ``1 image`` or ``2,000 images``."""
    ending = "" if number == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{number:,} {noun}{ending}"


def format_list(items: Sequence[object], max_items: int = 10) -> str:
    """Join up to ``max_items`` items, as in ``1, 2, 3 and 40 more``."""
    rest = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(str, items[:max_items])) + rest


def remove_control_characters(text: str) -> str:
    """Remove the characters that XML does not allow."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)
