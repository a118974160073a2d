"""A model as an ONNX graph: writing one, and running one without torch or transformers."""
