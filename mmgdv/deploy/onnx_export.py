"""Tracing a fused detector, including its preprocessing and box decoding, to an ONNX graph."""

import io
import warnings

import torch
from mmyolo.models.dense_heads import YOLOv8Head
from torch import Tensor, nn

from mmgdv.models.dense_heads.yolov9_head import YOLOv9Head

OPSET = 17


def can_export(model: nn.Module) -> bool:
    """Return whether the model has a head that `ExportWrapper` can decode."""
    head = getattr(model, "bbox_head", None)
    return isinstance(head, YOLOv9Head) or type(head) is YOLOv8Head


class ExportWrapper(nn.Module):
    """A detector with its input normalization and box decoding, but without NMS.

    The input is RGB in [0, 1], shape (N, 3, H, W). The output has shape (N, 4 + classes, anchors):
    center x, center y, width and height in pixels, then the probability of each class.
    ``detector`` must already be on its device.
    """

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector
        preprocessor = detector.get_submodule("data_preprocessor")
        self._expects_rgb = preprocessor._channel_conversion
        self._mean = getattr(preprocessor, "mean", torch.zeros(()))
        self._std = getattr(preprocessor, "std", torch.ones(()))
        self._expects_unit_range = not (self._mean.any() or (self._std != 255).any())

    def forward(self, images: Tensor) -> Tensor:
        head = self.detector.get_submodule("bbox_head")
        logits, distances = head(self.detector.extract_feat(self._preprocess_images(images)))  # type: ignore[operator]
        levels = []
        for logit, distance, stride in zip(logits, distances, head.featmap_strides, strict=True):  # type: ignore[arg-type]
            logit, distance = logit.float(), distance.float()  # They are float16 under autocast.
            ones = torch.ones(1, 1, *logit.shape[2:], device=logit.device)
            anchor_points = torch.cat([ones.cumsum(3), ones.cumsum(2)], 1) - 0.5
            left_top, right_bottom = distance[:, :2], distance[:, 2:]
            centers = anchor_points + (right_bottom - left_top) * 0.5
            boxes = torch.cat([centers, left_top + right_bottom], 1) * stride
            levels.append(torch.cat([boxes, logit.sigmoid()], 1).flatten(2))
        return torch.cat(levels, 2)

    def _preprocess_images(self, images: Tensor) -> Tensor:
        """Apply the channel order, mean and standard deviation of the data preprocessor."""
        images = images if self._expects_rgb else images.flip(1)
        return images if self._expects_unit_range else (images * 255 - self._mean) / self._std


def trace_to_onnx(network: nn.Module, input_size: int) -> bytes:
    """Trace ``network`` on one square image, and return a graph with dynamic batch and size."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, input_size, input_size),),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["output"],
            dynamic_axes=dict(images={0: "batch", 2: "height", 3: "width"}, output={0: "batch"}),
            opset_version=OPSET,
            dynamo=False,  # Deprecated, but about 20 times faster; see docs/export.md.
        )
    return buffer.getvalue()
