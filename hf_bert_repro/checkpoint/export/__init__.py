"""This package writes a model as an ONNX graph, and runs such a graph without torch or transformers."""
