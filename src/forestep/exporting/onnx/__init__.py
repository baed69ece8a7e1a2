"""The fitted head as ONNX, with a description of all that goes before it."""
