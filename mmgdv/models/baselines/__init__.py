"""Comparison detectors, one module each. Importing this package registers their modules."""

from mmgdv.models.baselines import gold_yolo, lskf_like, tph_yolo, vgg, yolo11, yolov4, yolov10

__all__ = ["gold_yolo", "lskf_like", "tph_yolo", "vgg", "yolo11", "yolov4", "yolov10"]
