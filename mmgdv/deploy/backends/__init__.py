"""Inference backends: one module for each runtime that can execute a detector.

`base` defines the protocol, `InferenceBackend`. `openvino` and `pytorch` implement it, and `loader`
selects and opens one. To add a backend:

1. Implement `InferenceBackend` in a new module here. If the runtime executes the exported ONNX
   graph, `decoding.decode_output` converts its output to boxes.
2. Add a name for ``--runtime`` to ``RUNTIMES`` in `loader`, and construct the backend there. Import
   the module inside that branch, so that the other backends start without it.
"""
