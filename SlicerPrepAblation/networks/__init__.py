"""Network architectures, each defined once in torch, and their way into ONNX Runtime."""
