"""Cohorts of real patients, and the making of models from them."""

import os

# The converters import ONNX Runtime, which reports usage to its maker unless this is set first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
