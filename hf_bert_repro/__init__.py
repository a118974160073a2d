"""BERT from raw text to a fine-tuned model. The names in `__all__` are the public interface; the rest may change.

`__init__.pyi` lists them. They load on first use, so that `bert-repro --help` does not wait for torch.
"""

import os

from lazy_loader import attach_stub

# ONNX Runtime reports to Microsoft, and stores a device id, unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
