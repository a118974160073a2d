"""This package loads model folders, imports TensorFlow checkpoints and exports to ONNX."""
