"""Let CrowdDet train on images with fewer boxes than the instances it assigns to each proposal.

Its assigner fails on them, so the patch adds ignored boxes outside the image. It also converts the
predicted labels, which are floats, to integers.
"""

from typing import Any

import torch
from mmengine.structures import InstanceData


def patch_module(module: Any) -> None:
    head = module.MultiInstanceRoIHead
    upstream_loss, upstream_predict = head.loss, head.predict_bbox

    def compute_loss(self: Any, features: Any, proposals: Any, samples: list[Any]) -> Any:
        for sample in samples:
            boxes = sample.ignored_instances.bboxes
            missing_count = max(0, self.num_instance - len(sample.gt_instances) - len(boxes))
            boxes = torch.cat([boxes, boxes.new_tensor([-2, -2, -1, -1]).expand(missing_count, 4)])
            labels = boxes.new_full((len(boxes),), -1, dtype=torch.long)  # -1 marks them ignored.
            sample.ignored_instances = InstanceData(bboxes=boxes, labels=labels)
        # Without positives the box loss is a scalar, where the head expects shape (0, 4).
        box_loss = self.bbox_head.loss_bbox
        with box_loss.register_forward_hook(lambda _, inputs, loss: loss.expand_as(inputs[0])):
            return upstream_loss(self, features, proposals, samples)

    def predict_boxes(self: Any, *args: Any, **kwargs: Any) -> Any:
        for instances in (results := upstream_predict(self, *args, **kwargs)):
            instances.labels = instances.labels.long()
        return results

    head.loss, head.predict_bbox = compute_loss, predict_boxes
