"""Running ONNX detectors that other tools have exported."""
