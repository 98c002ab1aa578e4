"""The names of MMDetection's ``CocoMetric``, which the options of MMEngine's hooks refer to."""

METRIC_ALIASES = {"coco/bbox_mAP": "AP", "coco/bbox_mAP_50": "AP50"}
"""The metric of each alias. MMEngine's ``save_best="auto"`` selects the first."""
