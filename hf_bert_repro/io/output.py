"""Write one result file so that a failure leaves what was there before."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.locate import StrPath


def check_output(output: StrPath, inputs: Iterable[object]) -> Path:
    """Refuse, before any work is done, a place that cannot be written or that holds the input."""
    path = Path(output).expanduser()
    if path.exists() and not path.is_file():
        raise UserError(f"{output} is a folder or a device. --output takes the name of a file.")
    for source in inputs:
        if isinstance(source, Path) and source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"{output} is the input. Choose another --output.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {output} ({error.strerror}). Choose another --output.") from None
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write in {path.parent}. Choose another --output.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the name `path` once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise RunFailed(f"Could not write {path} ({error.strerror or error}).") from error
    finally:
        draft.unlink(missing_ok=True)
