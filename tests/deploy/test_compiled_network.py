"""The compilation of a graph for each input shape."""

import subprocess
import sys

import numpy as np
import openvino as ov
from openvino import opset13

from mmgdv.deploy.backends.openvino import CompiledNetwork


def test_compiled_shapes_stay_within_the_limit_and_give_the_right_output(monkeypatch):
    monkeypatch.setattr("mmgdv.deploy.backends.openvino.MAX_COMPILED_PIXELS", 100)
    images = opset13.parameter([-1, 3, -1, -1], np.float32)
    network = CompiledNetwork(ov.Model([opset13.negative(images)], [images]))
    for side, expected_sides in (4, {4}), (8, {4, 8}), (4, {4, 8}), (6, {6}), (8, {6, 8}):
        output = network(np.full((side, side, 3), 51, np.uint8))
        np.testing.assert_allclose(output, np.full((3, side, side), -0.2), rtol=0.01)
        assert {shape[0] for shape in network._compiled_models} == expected_sides


def test_first_inferences_of_a_process_may_be_concurrent():
    script = """
import sys, threading, numpy as np, openvino as ov
from mmgdv.deploy.backends.openvino import CompiledNetwork
images = ov.opset13.parameter([-1, 3, -1, -1], np.float32)
network = CompiledNetwork(ov.Model([ov.opset13.negative(images)], [images]))
network._compile_model((4, 4, 3))
sys.setswitchinterval(1e-6)
barrier = threading.Barrier(4)
def infer():
    barrier.wait()
    sys.stdout.write(str(network(np.zeros((4, 4, 3), np.uint8)).size))
for _ in range(4):
    threading.Thread(target=infer).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"48" * 4
