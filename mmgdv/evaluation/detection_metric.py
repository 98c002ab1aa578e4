"""The MMEngine metric that wraps `evaluate_detections`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.evaluator import BaseMetric

from mmgdv.evaluation.boxes import Detection, GroundTruth
from mmgdv.evaluation.metric_aliases import METRIC_ALIASES
from mmgdv.evaluation.metrics import METRIC_NAMES, Evaluation, evaluate_detections
from mmgdv.evaluation.partial_labels import drop_unlabelled_detections
from mmgdv.registry import METRICS


@dataclass
class _ImageResult:
    """One image's results. MMEngine would convert a NamedTuple to a plain tuple."""

    ground_truth: list[GroundTruth]
    detections: list[Detection]
    gsd_m: float | None


@METRICS.register_module()
class DetectionMetric(BaseMetric):
    """Report the overall scores, and keep the full `Evaluation` in ``last_evaluation``.

    The ground truth is read from each sample's ``instances``, so the pipeline's ``PackDetInputs``
    must list that key in ``meta_keys``.

    Args:
        threshold: The confidence threshold for precision and F1. If None, the threshold with the
            highest F1 is selected.
    """

    default_prefix = ""

    def __init__(self, threshold: float | None = None, **kwargs: Any) -> None:
        # "gpu" gathers results in memory, also without a GPU; "cpu" leaves temporary files.
        super().__init__("gpu", **kwargs)
        self.threshold = threshold
        self.last_evaluation: Evaluation | None = None

    def process(self, data_batch: object, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            ground_truth = [
                GroundTruth(
                    box["bbox"], box["bbox_label"], box["ignore_flag"], box.get("iscrowd", False)
                )
                for box in sample["instances"]
            ]
            predictions, (height, width) = sample["pred_instances"], sample["ori_shape"][:2]
            # Clip to the image, because some detectors return unbounded or infinite coordinates.
            boxes = predictions["bboxes"].nan_to_num().clamp(min=0)
            boxes = boxes.minimum(boxes.new_tensor([width, height] * 2))
            columns = boxes.tolist(), predictions["labels"].tolist(), predictions["scores"].tolist()
            detections = list(map(Detection, *columns, strict=True))
            if sample.get("is_partial"):
                detections = drop_unlabelled_detections(
                    detections, ground_truth, sample["hard_negatives"], sample.get("gsd_m")
                )
            self.results.append(_ImageResult(ground_truth, detections, sample.get("gsd_m")))

    def evaluate(self, size: int) -> dict[str, float]:
        """Compute the metrics on rank 0, and broadcast the evaluation to all ranks."""
        metrics = super().evaluate(size)
        broadcast_object_list(payload := [self.last_evaluation])
        self.last_evaluation = payload[0]
        return metrics

    def compute_metrics(self, results: list[_ImageResult]) -> dict[str, float]:
        ground_truth, detections = (
            [image.ground_truth for image in results],
            [image.detections for image in results],
        )
        classes, gsds_m = self.dataset_meta["classes"], [image.gsd_m for image in results]
        self.last_evaluation = evaluate_detections(
            ground_truth, detections, classes, self.threshold, gsds_m
        )
        names = METRIC_ALIASES | {name: name for name in METRIC_NAMES}
        return {key: getattr(self.last_evaluation.scores, name) for key, name in names.items()}
