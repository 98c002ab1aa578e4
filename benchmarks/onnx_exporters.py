"""Compares PyTorch's two ONNX exporters on a checkpoint. The newer one needs ``onnxscript``.

Times are CPU times. The error is that of OpenVINO's scores against PyTorch's, on an image that is
larger than the training size.
"""

import argparse
import time
import warnings

import numpy as np
import torch

from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.datasets.synthetic import generate_synthetic_tile
from mmgdv.deploy.backends.openvino import CompiledNetwork, read_graph
from mmgdv.deploy.inference_model import restore_model
from mmgdv.deploy.onnx_export import ExportWrapper, trace_to_onnx
from mmgdv.utils.image import STRIDE_PX


def export_with_dynamo(network: torch.nn.Module, input_size: int) -> bytes:
    height, width = (STRIDE_PX * torch.export.Dim(name, min=2) for name in ("rows", "columns"))
    program = torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 3, 2 * input_size, 3 * input_size),),  # A length of 1 would become static.
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC, 2: height, 3: width},),
        verbose=False,
    )
    return program.model_proto.SerializeToString()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", default="towers_v1")
    model, metadata, _ = restore_model(resolve_checkpoint_path(parser.parse_args().checkpoint), ())
    network, size = ExportWrapper(model), metadata.input_size
    image, _ = generate_synthetic_tile(size + STRIDE_PX, np.random.default_rng(0))
    expected = network(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0].numpy()
    print("| Exporter | Seconds | Largest error, or the failure |\n|---|---|---|")
    for name, export in ("TorchScript", trace_to_onnx), ("torch.export", export_with_dynamo):
        start_time = time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                onnx = export(network, size)
        except torch.onnx.OnnxExporterError as error:
            seconds, result = time.process_time() - start_time, repr(error.__cause__)[:400]
        else:
            seconds = time.process_time() - start_time
            result = f"{abs(CompiledNetwork(read_graph(onnx))(image) - expected)[4:].max():.4f}"
        print(f"| {name} | {seconds:.1f} | {result} |", flush=True)


if __name__ == "__main__":
    main()
