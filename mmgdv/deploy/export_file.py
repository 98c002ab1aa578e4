"""Writing an export: an ONNX graph with metadata. docs/export.md specifies the format."""

import base64
import json
from pathlib import Path

import onnx

from mmgdv.checkpoint.attachments import ONNX_METADATA_KEY, ONNX_SCREENER_KEY, SCREENER_FILE
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.config.loading import wrap_config_errors
from mmgdv.deploy.inference_model import RestoredModel
from mmgdv.deploy.onnx_export import ExportWrapper, trace_to_onnx
from mmgdv.evaluation.nms import NMS_IOU
from mmgdv.utils.fileio import open_atomic


def write_export(restored: RestoredModel, output_path: Path) -> None:
    """Write a model that satisfies `can_export`, with its metadata and its screener."""
    detector, metadata, checkpoint = restored
    size = metadata.input_size
    with wrap_config_errors(checkpoint.file):
        model = onnx.load_from_string(trace_to_onnx(ExportWrapper(detector), size))
    # Deepness requires static shapes. The operators remain dynamic, so `detect` can reshape them.
    anchor_count = sum((size // stride) ** 2 for stride in detector.bbox_head.featmap_strides)
    _set_static_shape(model.graph.input[0], 3, size, size)
    _set_static_shape(model.graph.output[0], 4 + len(metadata.classes), anchor_count)

    properties = {key: json.dumps(value) for key, value in _get_deepness_fields(metadata).items()}
    properties[ONNX_METADATA_KEY] = metadata.to_json()
    if screener := checkpoint.attachments.get(SCREENER_FILE):
        properties[ONNX_SCREENER_KEY] = json.dumps(base64.b64encode(screener).decode())
    onnx.helper.set_model_props(model, properties)
    with open_atomic(output_path) as file:
        file.write(model.SerializeToString())


def _set_static_shape(tensor: onnx.ValueInfoProto, *shape: int) -> None:
    """Declare the lengths of all dimensions after the batch dimension."""
    for dimension, length in zip(tensor.type.tensor_type.shape.dim[1:], shape, strict=True):
        dimension.dim_value = length


def _get_deepness_fields(metadata: InferenceMetadata) -> dict[str, object]:
    """Return the fields that the QGIS plugin Deepness reads. ``resolution`` is in cm per pixel."""
    gsd_m = metadata.gsd_m
    return dict(
        model_type="Detector",
        det_type="YOLO_v9",
        class_names=dict(enumerate(metadata.classes)),
        **({"resolution": round(100 * gsd_m / metadata.scale_factor, 4)} if gsd_m else {}),
        tile_size=metadata.input_size,  # the key in Deepness's documentation
        tiles_size=metadata.input_size,  # the key in its code
        tiles_overlap=round(100 * metadata.overlap_px / metadata.input_size),
        det_conf=round(metadata.scene_threshold, 4),
        det_iou_thresh=NMS_IOU,
    )
