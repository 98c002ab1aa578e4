"""The PyTorch backend, which runs any detector in batches, and in float16 on a GPU."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from numpy.typing import NDArray

from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.deploy.backends.decoding import decode_output
from mmgdv.deploy.onnx_export import ExportWrapper, can_export
from mmgdv.deploy.precision import use_float32_for_boxes
from mmgdv.evaluation.boxes import Boxes
from mmgdv.evaluation.nms import apply_nms
from mmgdv.utils.image import Pixels

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 1 << 19, 1 << 22


class PyTorchBackend:
    """An `InferenceBackend` for an MMDetection model. ``device`` is "cpu" or "cuda".

    An exportable model is decoded as its export is, so that every runtime finds the same boxes.
    Any other model runs its own post-processing.
    """

    def __init__(self, model: Any, device: str) -> None:
        self._model, self._device, self._on_gpu = model.to(device), device, device == "cuda"
        self._lock = threading.RLock()
        self._network = ExportWrapper(model) if can_export(model) else None
        if self._on_gpu:
            use_float32_for_boxes(model)
        self.name = "PyTorch, in half precision on the GPU" if self._on_gpu else "PyTorch"
        self.thread_count = 6 if self._on_gpu else 2  # One runs the model while the others read.

    def __call__(self, images: Sequence[Pixels], min_score: float) -> list[Boxes]:
        # A slow CPU finishes one block before it starts another, so that a kill loses only one.
        with nullcontext() if self._on_gpu else self._lock:
            return self._predict_batches(images, min_score)

    def _predict_batches(self, images: Sequence[Pixels], min_score: float) -> list[Boxes]:
        batch_pixels = _GPU_BATCH_PIXELS if self._on_gpu else _CPU_BATCH_PIXELS
        results: list[Boxes] = []
        while len(results) < len(images):
            batch = images[len(results) :][: max(1, batch_pixels // len(images[0]) ** 2)]
            if self._network:
                outputs = self._run_network(self._network, batch)
                results += [decode_output(output, min_score) for output in outputs]
            else:
                predictions = self._run_test_step(batch)
                results += [apply_nms(boxes[boxes[:, 4] >= min_score]) for boxes in predictions]
        return results

    def _run_network(self, network: ExportWrapper, images: Sequence[Pixels]) -> NDArray[np.float32]:
        batch = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
        with self._enter_inference():
            return network(batch.to(self._device) / 255).cpu().numpy()

    def _run_test_step(self, images: Sequence[Pixels]) -> list[Boxes]:
        shape = images[0].shape[:2]
        metainfo = dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0), border=(0,) * 4)
        batch = dict(  # MMDetection's data preprocessor expects BGR.
            inputs=[torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1) for image in images],
            data_samples=[DetDataSample(metainfo=metainfo) for _ in images],
        )
        with self._enter_inference():
            predictions = [sample.pred_instances.cpu() for sample in self._model.test_step(batch)]
        return [
            np.column_stack([instances.bboxes, instances.scores, instances.labels]).astype(float)
            for instances in predictions
        ]

    @contextmanager
    def _enter_inference(self) -> Iterator[None]:
        autocast = torch.autocast("cuda", torch.float16, enabled=self._on_gpu)
        with self._lock, suppress_upstream_warnings(), torch.no_grad(), autocast:
            yield
