"""Post-training int8 quantization with NNCF, accepted only if it preserves the val metrics."""

import io
import logging
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nncf
import numpy as np
import openvino as ov
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from mmgdv.checkpoint.attachments import INT8_GRAPH_FILE, INT8_WEIGHTS_FILE, Attachments
from mmgdv.deploy.backends.openvino import CompiledNetwork, OpenVINOBackend
from mmgdv.deploy.calibration.tiles import CalibrationTile
from mmgdv.evaluation.boxes import boxes_to_detections
from mmgdv.evaluation.metrics import evaluate_detections

MAX_METRIC_DROP = 0.01  # absolute, for each of the compared metrics
_COMPARED_METRICS = ("AP", "AP50", "F1")
_RANGE_IMAGE_COUNT = 32
_MIN_SCORE = 0.01


def quantize_detector(
    graph: Any,
    classes: list[str],
    train_tiles: Sequence[CalibrationTile],
    val_tiles: Sequence[CalibrationTile],
    seed: int,
) -> tuple[Attachments, dict[str, float]]:
    """Quantize the ``ov.Model`` ``graph`` on ``train_tiles``, and evaluate it on ``val_tiles``.

    ``seed`` selects the tiles from which the ranges of the activations are taken.

    Returns:
        The int8 model's files, which are empty if a metric drops by more than `MAX_METRIC_DROP`,
        and the metrics of both models under keys such as ``float_AP`` and ``int8_AP``.
    """
    step = max(1, len(train_tiles) // _RANGE_IMAGE_COUNT)
    int8_graph = _quantize_graph(graph, train_tiles[seed % step :: step][:_RANGE_IMAGE_COUNT])
    before, after = (_evaluate_graph(model, classes, val_tiles) for model in (graph, int8_graph))
    metrics = {
        f"{precision}_{name}": value
        for precision, values in (("float", before), ("int8", after))
        for name, value in values.items()
    }
    if any(before[name] - after[name] > MAX_METRIC_DROP for name in _COMPARED_METRICS):
        return {}, metrics
    with TemporaryDirectory() as directory:
        ov.save_model(int8_graph, Path(directory, INT8_GRAPH_FILE), compress_to_fp16=False)
        names = INT8_GRAPH_FILE, INT8_WEIGHTS_FILE
        return {name: Path(directory, name).read_bytes() for name in names}, metrics


def _quantize_graph(graph: Any, tiles: Sequence[CalibrationTile]) -> Any:
    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(io.StringIO()):  # Hides NNCF's progress bars.
        return nncf.quantize(
            graph,
            nncf.Dataset(tiles, lambda tile: tile.rgb.transpose(2, 0, 1)[None] / np.float32(255)),
            subset_size=len(tiles),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(names=_find_float_nodes(graph), validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # The default estimator averages over images, which clips the rare peaks at objects.
                activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
                disable_bias_correction=True,
                # Without VNNI, the products of 8-bit weights saturate a 16-bit accumulator.
                overflow_fix=nncf.OverflowFix.ENABLE,
            ),
        )


def _find_float_nodes(graph: Any) -> list[str]:
    """Return the names of the nodes before the first convolutions and after the last ones.

    The input's local variance and the boxes' coordinates need more than 8 bits.
    """
    preprocessing = _walk_to_convolutions(
        graph.get_parameters(),
        lambda node: [port for output in node.outputs() for port in output.get_target_inputs()],
    )
    decoding = _walk_to_convolutions(graph.get_results(), lambda node: node.input_values())
    return sorted(preprocessing | decoding)


def _walk_to_convolutions(nodes: list[Any], get_ports: Callable[[Any], list[Any]]) -> set[str]:
    """Return the names of the nodes that ``get_ports`` reaches without passing a convolution."""
    names, stack = set(), list(nodes)
    while stack:
        node = stack.pop()
        name, type_name = node.get_friendly_name(), node.get_type_name()
        if name not in names and not type_name.endswith(("Convolution", "ShapeOf", "Constant")):
            names.add(name)
            stack += [port.get_node() for port in get_ports(node)]
    return names


def _evaluate_graph(
    graph: Any, classes: list[str], tiles: Sequence[CalibrationTile]
) -> dict[str, float]:
    backend = OpenVINOBackend(CompiledNetwork(graph), "OpenVINO")
    detections = list(map(boxes_to_detections, backend([tile.rgb for tile in tiles], _MIN_SCORE)))
    scores = evaluate_detections([tile.ground_truth for tile in tiles], detections, classes).scores
    return {name: getattr(scores, name) for name in _COMPARED_METRICS}
