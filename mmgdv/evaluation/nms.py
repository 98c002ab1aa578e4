"""Class-agnostic non-maximum suppression, which leaves one detection per object."""

import cv2
import numpy as np

from mmgdv.evaluation.boxes import Boxes

NMS_IOU = 0.5


def apply_nms(boxes: Boxes) -> Boxes:
    """Drop each box whose IoU with a retained, higher-scoring box exceeds `NMS_IOU`.

    Classes are ignored, because a tower has only one class. Empty and non-finite boxes are dropped.
    """
    boxes = boxes[np.isfinite(boxes).all(1) & (boxes[:, 2:4] > boxes[:, :2]).all(1)]
    xywh = np.column_stack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]])
    return boxes[list(cv2.dnn.NMSBoxes(xywh.tolist(), boxes[:, 4].tolist(), 0, NMS_IOU))]
