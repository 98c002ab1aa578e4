"""Task-aligned label assignment (Feng et al., 2021), as YOLOv9 uses it."""

from typing import NamedTuple

import torch
from mmyolo.models.losses import bbox_overlaps
from torch import Tensor

from mmgdv.registry import TASK_UTILS


class Positives(NamedTuple):
    """Each positive's cell index, ground-truth row and soft target, all of shape (P,)."""

    cell: Tensor
    gt_index: Tensor
    target: Tensor


def rank_in_group(group: Tensor, value: Tensor) -> Tensor:
    """Return each element's rank within its group, where the highest ``value`` has rank 0."""
    order = value.argsort(descending=True, stable=True)
    groups, within = group[order].sort(stable=True)
    rank = torch.empty_like(group)
    first = torch.searchsorted(groups, groups)
    rank[order[within]] = torch.arange(len(group), device=group.device) - first
    return rank


def get_group_max(group: Tensor, value: Tensor, group_count: int) -> Tensor:
    """Return, for each element, the maximum ``value`` of its group."""
    return value.new_zeros(group_count).scatter_reduce(0, group, value, "amax")[group]


@TASK_UTILS.register_module()
class TaskAlignedAssigner:
    """Assign to each box the ``topk`` cells inside it with the highest score^alpha * CIoU^beta.

    Only pairs of a box and a cell inside it are scored, which keeps crowded images fast.
    """

    def __init__(self, topk: int = 10, alpha: float = 0.5, beta: float = 6.0) -> None:
        self.topk, self.alpha, self.beta = topk, alpha, beta

    @torch.no_grad()
    def __call__(
        self, logits: Tensor, boxes: Tensor, priors: Tensor, ground_truth: Tensor
    ) -> Positives:
        """Return the positive cells of a batch.

        Args:
            logits: Class logits, shape (N, cells, num_classes).
            boxes: Predicted xyxy boxes in pixels, shape (N, cells, 4).
            priors: Shape (cells, 2 or more). The first columns are each cell's center in pixels.
            ground_truth: Shape (G, 6): image index, class index, x1, y1, x2, y2. G may be 0.
        """
        x, y = priors[:, :2].unbind(1)
        x1, y1, x2, y2 = ground_truth[:, 2:, None].unbind(1)
        gt_index, cell = ((x > x1) & (x < x2) & (y > y1) & (y < y2)).nonzero().unbind(1)
        image, label = ground_truth[gt_index, :2].long().unbind(1)
        gt_boxes = ground_truth[gt_index, 2:]
        overlap = bbox_overlaps(boxes[image, cell], gt_boxes, "ciou", "xyxy").clamp(min=0)
        metric = logits[image, cell, label].sigmoid() ** self.alpha * overlap**self.beta

        keep = (rank_in_group(gt_index, metric) < self.topk).nonzero()[:, 0]
        # A cell that is a candidate for several boxes is assigned to the highest CIoU.
        keep = keep[rank_in_group((image * len(priors) + cell)[keep], overlap[keep]) == 0]
        gt_index, metric, overlap = gt_index[keep], metric[keep], overlap[keep]
        best_overlap, best_metric = (
            get_group_max(gt_index, v, len(ground_truth)) for v in (overlap, metric)
        )
        return Positives(cell[keep], gt_index, metric * best_overlap / (best_metric + 1e-9))
