"""From a model and a preprocessed case to a mask: numpy code above one interface to ONNX Runtime and torch."""
