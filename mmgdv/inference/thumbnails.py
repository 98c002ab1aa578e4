"""Thumbnails of detections, which stay in the journals until the static page needs them.

A thumbnail has about 7 kB, which is several times the size of the rest of a detection.
"""

import hashlib
from collections.abc import Set
from itertools import chain
from pathlib import Path
from typing import Any

from mmgdv.inference.journal import INCOMPLETE_BLOCKS_SUFFIX, iter_records, list_block_journals


def unload_thumbnails(block_record: dict[str, Any]) -> dict[str, Any]:
    """Replace each data URI in ``block_record`` with a hash URI, and return that record."""
    for detection in chain(*block_record["windows"]):
        detection["thumbnail_uri"] = _compute_hash_uri(detection["thumbnail_uri"])
    return block_record


def read_thumbnails(progress_directory: Path, hash_uris: Set[str]) -> dict[str, str]:
    """Return the data URI of each of ``hash_uris``."""
    incomplete_journals = progress_directory.glob(f"*{INCOMPLETE_BLOCKS_SUFFIX}")
    records = iter_records([*list_block_journals(progress_directory), *incomplete_journals])
    return {
        hash_uri: detection["thumbnail_uri"]
        for _, record in records
        for detection in chain(*record["windows"])
        if (hash_uri := _compute_hash_uri(detection["thumbnail_uri"])) in hash_uris
    }


def _compute_hash_uri(data_uri: str) -> str:
    return f"urn:sha256:{hashlib.sha256(data_uri.encode()).hexdigest()}"
