"""ONNX Runtime's builds report to Microsoft unless told not to before they are imported."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
