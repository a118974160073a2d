"""Check an export's graph, and run it in ONNX Runtime."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from hf_bert_repro.batch import Arrays
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.outputs import file_digest

from .record import ExportRecord, damaged

_SLOWER_FUSIONS = ["BiasGeluFusion"]  # on a CPU, the fused operator takes a third longer than its two parts


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f"Exported models need {' and '.join(missing)}. Run: pip install {' '.join(missing)}")


class Session:
    """A graph in ONNX Runtime, from a file or from its content."""

    def __init__(self, graph: Path | bytes) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for the Windows builds that do not read ORT_DISABLE_TELEMETRY
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _threads()
        options.enable_mem_pattern = False  # which would keep a plan for each shape of batch
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
            )
        except Exception as error:  # its classes have no common base
            name = graph if isinstance(graph, Path) else "the model"
            raise UserError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {name} ({str(error).strip()}). "
                "Run: pip install --upgrade onnxruntime"
            ) from None
        self.threads = _threads() or os.cpu_count() or 1
        self.shapes = {output.name: output.shape for output in self._session.get_outputs()}
        self._inputs, self._outputs = [each.name for each in self._session.get_inputs()], list(self.shapes)

    @classmethod
    def of_export(cls, folder: Path, record: ExportRecord) -> Self:
        require_extra("onnxruntime")
        if not (path := folder / record.graph_file).is_file():
            raise damaged(path, "cannot be read, since it is missing")
        if file_digest(path) != record.sha256:
            raise damaged(path, "is cut short, damaged or changed since it was exported")
        return cls(path)

    def __call__(self, batch: Arrays) -> Arrays:
        found = self._session.run(self._outputs, {name: batch[name] for name in self._inputs})
        return dict(zip(self._outputs, found, strict=True))


def _threads() -> int:
    """Return OMP_NUM_THREADS, which torch obeys but ONNX Runtime ignores. With 0 it takes every physical core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else 0
