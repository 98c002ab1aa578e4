"""The NMS functions of ``mmcv._ext``, with its signatures.

Boxes are (x1, y1, x2, y2), and ``offset`` is 1 if x2 and y2 are inclusive.
"""

import numpy as np
import torch
import torchvision
from torch import Tensor

_LINEAR, _GAUSSIAN = 1, 2


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return torchvision.ops.nms(_add_offset(boxes, offset), scores.float(), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    output: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Return the indices that Soft-NMS (Bodla et al., 2017) keeps, by falling decayed score.

    The first rows of ``output``, shape (N, 5), receive those boxes and their decayed scores.
    """
    corners, decayed = _add_offset(boxes, offset), scores.float().numpy().copy()
    remaining, kept = np.arange(len(boxes)), list[int]()
    while len(remaining):
        kept.append(best := remaining[decayed[remaining].argmax()])
        remaining = remaining[remaining != best]
        ious = torchvision.ops.box_iou(corners[best, None], corners[remaining])
        iou = ious[0].nan_to_num().numpy()  # Two empty boxes have an IoU of NaN.
        if method == _GAUSSIAN:
            decayed[remaining] *= np.exp(-(iou**2) / sigma)
        else:
            decayed[remaining] *= np.where(iou < iou_threshold, 1, (method == _LINEAR) * (1 - iou))
        remaining = remaining[decayed[remaining] >= min_score]
    indices = torch.tensor(kept, dtype=torch.long)
    output[: len(kept)] = torch.column_stack([boxes, torch.from_numpy(decayed)])[indices]
    return indices


def nms_match(detections: Tensor, iou_threshold: float) -> list[list[int]]:
    """Return groups of indices: each box that NMS keeps, followed by those that it suppresses.

    Args:
        detections: Boxes and their scores, shape (N, 5).
    """
    remaining, groups = detections[:, 4].argsort(descending=True, stable=True), []
    while len(remaining):
        boxes = detections[remaining, :4]
        is_member = torchvision.ops.box_iou(boxes[:1], boxes)[0] >= iou_threshold
        is_member[0] = True
        groups.append(remaining[is_member].tolist())
        remaining = remaining[~is_member]
    return groups


def _add_offset(boxes: Tensor, offset: int) -> Tensor:
    return boxes.float() + boxes.new_tensor([0, 0, offset, offset])
