"""ONNX files, TensorRT engines, and the checks that they match their source."""
