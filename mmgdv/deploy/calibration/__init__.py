"""Post-training calibration for scenes: int8 quantization and the screener."""
