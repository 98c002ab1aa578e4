"""The OpenVINO backend, which runs detectors and screeners on the CPU without PyTorch."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino.preprocess import PrePostProcessor

from mmgdv.deploy.backends.decoding import decode_output
from mmgdv.evaluation.boxes import Boxes
from mmgdv.utils.image import Pixels

MAX_STREAMS = 4  # Each stream allocates the feature maps of a large window, and can use many cores.
# Each compiled input shape keeps its feature maps. All are released above this total area.
MAX_COMPILED_PIXELS = 7e6


@cache
def _get_core() -> Any:
    """Return the runtime after one trivial inference.

    OpenVINO's binding deadlocks if two threads run a process's first inference at the same time.
    """
    core, value = ov.Core(), ov.opset13.parameter([1], np.float32)
    core.compile_model(ov.Model([ov.opset13.relu(value)], [value]), "CPU")(np.zeros(1, np.float32))
    return core


def read_graph(graph: bytes, weights: bytes = b"") -> Any:
    """Parse an ONNX file, or the XML and weights files of OpenVINO's IR, to an ``ov.Model``."""
    return _get_core().read_model(graph, weights)


def _get_stream_count() -> int:
    """Return the number of inference requests that run in parallel."""
    return min(MAX_STREAMS, _get_core().get_property("CPU", "RANGE_FOR_STREAMS")[1])


class CompiledNetwork:
    """Runs a graph on uint8 images, and compiles it once for each input shape.

    Args:
        graph: An ``ov.Model`` whose input is RGB in [0, 1], shape (N, 3, H, W).
        cache_directory: The directory in which OpenVINO caches compiled models, if any.
    """

    def __init__(self, graph: Any, cache_directory: Path | None = None) -> None:
        self._graph = graph
        # Each input shape maps to its compiled model, and to each thread's inference request.
        self._compiled_models: dict[tuple[int, ...], tuple[Any, threading.local]] = {}
        self._compilation_lock = threading.Lock()
        self._properties = dict(
            NUM_STREAMS=str(_get_stream_count()),
            PERFORMANCE_HINT="THROUGHPUT",
            ENABLE_CPU_PINNING=False,
            CACHE_DIR=str(cache_directory or ""),
        )

    def __call__(self, image: Pixels) -> NDArray[np.float32]:
        """Return the output for an image of shape (H, W, 3), without the batch dimension.

        This thread's next call overwrites the returned array.
        """
        _, thread_state = self._compiled_models.get(image.shape, (None, None))
        request = getattr(thread_state, "request", None)
        if not request:
            with self._compilation_lock:
                compiled, thread_state = self._compile_model(image.shape)
            request = thread_state.request = compiled.create_infer_request()
        return request.infer(image[None], share_inputs=True, share_outputs=True)[0][0]

    def _compile_model(self, shape: tuple[int, ...]) -> tuple[Any, threading.local]:
        if shape not in self._compiled_models:
            shapes = [shape, *self._compiled_models]
            if sum(height * width for height, width, _ in shapes) > MAX_COMPILED_PIXELS:
                self._compiled_models.clear()
            graph = self._graph.clone()
            graph.reshape([1, 3, *shape[:2]])
            processor = PrePostProcessor(graph)
            processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
            processor.input().model().set_layout(ov.Layout("NCHW"))
            processor.input().preprocess().convert_element_type().scale(255.0)
            compiled = _get_core().compile_model(processor.build(), "CPU", self._properties)
            self._compiled_models[shape] = compiled, threading.local()
        return self._compiled_models[shape]


class OpenVINOBackend:
    """An `InferenceBackend` for an exported detector, in float or int8.

    OpenVINO ties each calling thread to one stream, so the network runs on one thread per stream.
    The callers queue their images for those threads, and read the next block while others wait.
    """

    def __init__(self, network: CompiledNetwork, name: str) -> None:
        self._network, self.name, self.thread_count = network, name, 2 * _get_stream_count()
        self._stream_threads = ThreadPoolExecutor(_get_stream_count())

    def __call__(self, images: Sequence[Pixels], min_score: float) -> list[Boxes]:
        def detect_objects(image: Pixels) -> Boxes:
            return decode_output(self._network(np.ascontiguousarray(image)), min_score)

        return list(self._stream_threads.map(detect_objects, images))


class Screener:
    """Runs the screener network, which selects the cells that may contain an object's center.

    Args:
        onnx: The network's ONNX file.
        downscale: The factor by which images are reduced for the network.
        threshold: The minimum logit of a selected cell.
    """

    def __init__(
        self, onnx: bytes, downscale: int, threshold: float = 0, cache_directory: Path | None = None
    ) -> None:
        self._network = CompiledNetwork(read_graph(onnx), cache_directory)
        self._downscale, self._threshold = downscale, threshold

    def __call__(self, image: Pixels) -> NDArray[np.bool_]:
        """Return the mask of the selected cells, in the shape of `compute_logits`."""
        return self.compute_logits(image) >= self._threshold

    def compute_logits(self, image: Pixels) -> NDArray[np.float32]:
        """Return a logit for each cell of ``SCREENER_CELL_PX``, shape (rows, columns)."""
        return self._network(resize_for_screener(image, self._downscale))[0].copy()


def resize_for_screener(image: Pixels, downscale: int) -> Pixels:
    """Reduce ``image`` by averaging blocks of ``downscale`` x ``downscale`` pixels."""
    factor = 1 / downscale
    resized = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return resized.astype(np.uint8, copy=False)
