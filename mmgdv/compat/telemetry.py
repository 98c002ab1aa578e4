"""Disable the usage statistics that OpenVINO and NNCF send to Google Analytics.

Both send nothing if ``openvino_telemetry`` cannot be imported.
"""

import sys


def disable_telemetry() -> None:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
