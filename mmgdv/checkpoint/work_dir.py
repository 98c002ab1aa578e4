"""The output directory of one training run."""

from pathlib import Path

from mmgdv.errors import OutputError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.package_data import list_pretrained_models


def resolve_checkpoint_path(path: StrPath) -> Path:
    """Resolve a run's directory to its ``best.pth``, and a pretrained model's name to its file."""
    if (best := WorkDir(path).best).is_file():
        return best
    if Path(path).is_file():
        return Path(path)
    return list_pretrained_models().get(str(path), Path(path))


class WorkDir:
    """The paths of the files that a run writes. The directory need not exist."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.best = self.path / "best.pth"
        self.last = self.path / "last.pth"
        self.config = self.path / "config.py"
        self.split = self.path / "split.json"
        self.summary = self.path / "run.json"
        self.curves = self.path / "curves.png"
        self.predictions = self.path / "predictions.jpg"

    def get_epoch_path(self, epoch: int) -> Path:
        return self.path / f"epoch_{epoch}.pth"

    def validate_reuse(self, resume: bool) -> None:
        """Raise `OutputError` if training would overwrite files, other than by resuming their run.

        A run writes ``split.json`` first, so that file identifies even a run that was killed before
        its first checkpoint.
        """
        files = (
            self.best,
            self.last,
            self.config,
            self.split,
            self.summary,
            self.curves,
            self.predictions,
            *self.path.glob("epoch_*.pth"),
        )
        existing = ", ".join(file.name for file in files if file.exists())
        if existing and not resume:
            raise OutputError(
                f"{self.path} already holds a run ({existing}). "
                "Pass --resume to continue it, or choose another --work-dir."
            )
        can_restart = self.split.exists() and not self.summary.exists()
        if existing and not (self.last.exists() or can_restart):
            raise OutputError(
                f"{self.path} has no {self.last.name} to resume from, and restarting would "
                f"replace {existing}. Choose another --work-dir."
            )

    def clean_if_unused(self) -> None:
        """Remove the files of a run that saved no checkpoint, so that it can be started again."""
        if not (self.best.exists() or self.last.exists()):
            self.config.unlink(missing_ok=True)
            self.split.unlink(missing_ok=True)
