"""The options of MMDetection's ``tools/test.py`` that ``mmgdv test`` does not have."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mmgdv.datasets.labels import LabelSet
from mmgdv.errors import OutputError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.overwrite import match_tag, validate_replacement

if TYPE_CHECKING:
    from mmengine.config import Config
    from torch import nn


@dataclass(frozen=True)
class MMDetTestOptions:
    """The ``extras`` argument of `mmgdv.test`.

    Attributes:
        work_dir: The parent of a timestamped directory for MMEngine's log and the scores.
        out: The ``.pkl`` file of detections for MMDetection's offline tools.
        show: Whether to show each image with its detections in a window for ``wait_time`` seconds.
        show_dir: The directory for those images. A relative path is inside the timestamped one.
        tta: Whether to merge the detections of each image with those of its horizontal flip.
    """

    work_dir: StrPath | None = None
    out: StrPath | None = None
    show: bool = False
    show_dir: StrPath | None = None
    wait_time: float = 2.0
    tta: bool = False

    def validate_outputs(self, labels: LabelSet, overwrite: bool) -> None:
        validate_replacement(self.out, match_tag("pred_instances"), "--out", overwrite)
        if self.show_dir and Path(self.show_dir).is_absolute() and not overwrite:
            figures = (Path(self.show_dir, sample.image.name) for sample in labels.samples)
            if existing := next(filter(Path.exists, figures), None):
                raise OutputError(
                    f"{existing} exists. Choose another --show-dir, or pass --overwrite."
                )

    def update_config(self, config: Config) -> None:
        """Add the evaluator, hook and transforms of these options to a resolved test config."""
        if self.out is not None:
            if not str(self.out).endswith((".pkl", ".pickle")):
                raise OutputError(
                    f"--out must end in .pkl; got {self.out}. For JSON, use --predictions."
                )
            dump = dict(type="mmdet.DumpDetResults", out_file_path=str(self.out))
            config.test_evaluator = [config.test_evaluator, dump]
        if self.show or self.show_dir:
            config.visualizer = dict(type="mmdet.DetLocalVisualizer")
            draw_options = dict(draw=True, show=self.show, wait_time=self.wait_time)
            show_dir = self.show_dir and str(self.show_dir)
            config.custom_hooks = [
                dict(type="mmdet.DetVisualizationHook", test_out_dir=show_dir, **draw_options)
            ]
        if self.tta:
            load, *transforms = config.test_dataloader.dataset.pipeline
            flips = [dict(type="mmdet.RandomFlip", prob=prob) for prob in (0.0, 1.0)]
            stages = [flips, *([step] for step in transforms)]
            augmentation = dict(type="TestTimeAug", transforms=stages)
            config.test_dataloader.dataset.pipeline = [load, augmentation]

    def wrap_model(self, model: nn.Module, config: Config) -> nn.Module:
        if not self.tta:
            return model
        max_count = config.model.test_cfg.get("max_per_img", 100)
        from mmdet.models import DetTTAModel
        from mmengine.config import ConfigDict

        tta_config = ConfigDict(nms=dict(type="nms", iou_threshold=0.65), max_per_img=max_count)
        return DetTTAModel(tta_config, module=model)
