"""Snapshots of earlier releases' built-in configs, so that an upgrade retrains no job.

A study directory stores the built-in configs of each release that opens it. A detector that has
jobs under an earlier release's configs keeps using those configs, also for additional rounds.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mmgdv.compat.package_configs import use_config_root
from mmgdv.utils.fileio import is_within
from mmgdv.utils.package_data import CONFIG_DIRECTORY, PROJECT_DIRECTORY

Snapshot = Mapping[str, str]
"""The text of each built-in config, by its path relative to the parent of ``configs``."""


@dataclass(frozen=True)
class ReleaseHistory:
    """What a study directory records about the other releases that have opened it.

    Attributes:
        from_first_release: Whether release 0.1.0 created the directory. That release did not
            balance the splits, and did not include resolutions in the job fingerprints.
    """

    snapshots: Sequence[Snapshot] = ()
    from_first_release: bool = False


def create_snapshot() -> dict[str, str]:
    files = sorted([*CONFIG_DIRECTORY.rglob("*.py"), *PROJECT_DIRECTORY.rglob("*.py")])
    return {
        file.relative_to(CONFIG_DIRECTORY.parent).as_posix(): file.read_text("utf-8")
        for file in files
        if file.parent.name != "studies"
    }


@contextmanager
def use_snapshot(snapshot: Snapshot, config_file: Path) -> Iterator[Path]:
    """Extract ``snapshot`` to a temporary directory, and resolve ``mmgdv::`` there.

    Yields:
        The snapshot's copy of ``config_file`` if it is a built-in config, or else ``config_file``.
    """
    config_file = config_file.absolute()
    with TemporaryDirectory(prefix="mmgdv-") as temporary_directory:
        root = Path(temporary_directory)
        for name, text in snapshot.items():
            if is_within(file := root / name, root):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, "utf-8")
                if config_file == CONFIG_DIRECTORY.parent / name:
                    config_file = file
        with use_config_root(root / CONFIG_DIRECTORY.name):
            yield config_file
