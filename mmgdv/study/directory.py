"""The output directory of a study. docs/studies.md describes its format."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmgdv.errors import OutputError
from mmgdv.study import first_release_configs
from mmgdv.study.records import read_record
from mmgdv.study.snapshots import ReleaseHistory, create_snapshot
from mmgdv.utils.fileio import StrPath, lock_directory, write_json
from mmgdv.utils.versioning import check_format_version
from mmgdv.version import __version__

FORMAT_VERSION = 1


class StudyDirectory:
    """The paths in a study's output directory, and access to its manifest, ``study.json``."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self.manifest = self.path / "study.json"
        self.jobs = self.path / "jobs"
        self.slurm = self.path / "slurm"
        self.results = self.path / "results.csv"
        self.report = self.path / "report.html"
        self.markdown = self.path / "tables.md"
        self.latex = self.path / "tables.tex"

    def validate_reuse(self, overwrite: bool = False) -> None:
        """Reject a newer format and, unless ``overwrite``, outputs that no study has written."""
        outputs = self.manifest, self.results, self.report, self.markdown, self.latex
        if manifest := self._read_manifest():
            version = manifest["format_version"]
            check_format_version(self.manifest, version, FORMAT_VERSION, OutputError)
        elif not overwrite and (existing := next(filter(Path.exists, outputs), None)):
            raise OutputError(
                f"{self.path} is not a study directory, and its {existing.name} would be replaced. "
                "Choose another --work-dir, or pass --overwrite."
            )

    def read_history(self) -> ReleaseHistory:
        manifest = self._read_manifest()
        snapshots = dict(manifest.get("shipped_configs", {}))
        snapshots.pop(__version__, None)  # Within a release, a changed config is the user's edit.
        if _is_from_first_release(manifest):
            return ReleaseHistory([*snapshots.values(), first_release_configs.SNAPSHOT], True)
        return ReleaseHistory(list(snapshots.values()))

    @contextmanager
    def open_for_writing(self, study_name: str) -> Iterator[None]:
        """Lock the directory, and add this release's built-in configs to the manifest."""
        with lock_directory(self.path):
            previous = self._read_manifest()
            snapshots = previous.get("shipped_configs", {}) | {__version__: create_snapshot()}
            manifest = dict(
                format_version=FORMAT_VERSION,
                mmgdv_version=__version__,
                study=study_name,
                from_first_release=_is_from_first_release(previous),
                shipped_configs=snapshots,
            )
            write_json(self.manifest, manifest)
            yield

    def _read_manifest(self) -> dict[str, Any]:
        """Return ``study.json``, or an empty dict if it is absent or another program's."""
        with suppress(OutputError):
            record = read_record(self.manifest)
            if _is_manifest(record):
                return record
        return {}


def _is_manifest(record: dict[str, Any]) -> bool:
    version = record.get("format_version")
    return isinstance(version, int) and (version > FORMAT_VERSION or "mmgdv_version" in record)


def _is_from_first_release(manifest: dict[str, Any]) -> bool:
    """Release 0.1.0 did not write the key ``from_first_release``."""
    return bool(manifest and manifest.get("from_first_release", True))
