"""Preparing trained models for inference: fusion, ONNX export, calibration and backends.

``detect`` imports this package without PyTorch, so this file must import nothing.
"""
