"""Move a model's files into a folder in such a way that, after a kill, the same command can start again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_bert_repro.console import some
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove, replacing, write_text
from hf_bert_repro.io.outputs import file_digest

MOVING_FILE = ".moving"  # lists the files that are on their way in, with their digests, until all have arrived


@contextmanager
def filling(folder: Path, *, last: str = "model*.safetensors") -> Iterator[Path]:
    """Yield an empty folder, whose files then move into `folder`. Those that match `last` go last.

    The caller holds the folder's lock. What a killed attempt moved in is removed first, unless it has changed since.
    """
    if (moving := folder / MOVING_FILE).is_file():
        entries = moving.read_text(encoding="ascii", errors="replace").split()
        # The file that marks a folder as whole goes first.
        for path in sorted(folder.iterdir(), key=lambda path: not path.match(last)):
            if any(entry.startswith(path.name) for entry in entries) and _entry(path) in entries:
                remove(path)
        remove(moving)
    with replacing(folder, last=last) as draft:
        draft.mkdir()
        yield draft
        if taken := sorted(path.name for path in draft.iterdir() if (folder / path.name).exists()):
            raise UserError(f"{folder} already holds other work ({some(taken, 3)}). Choose a new or empty --output.")
        write_text(moving, "\n".join(map(_entry, draft.iterdir())))
    remove(moving)


def _entry(path: Path) -> str:
    """Return a word that stands for a file or a folder with all its content."""
    if path.is_dir():
        return f"{path.name}/({','.join(map(_entry, sorted(path.iterdir())))})"
    return f"{path.name}:{file_digest(path)}"
