"""Keep audit.json, which tells a later audit which files it may replace and which hold the user's work."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, model_validator

from hf_bert_repro.auditing.page import PAGE_FILE
from hf_bert_repro.console import notice, some
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import remove, replacing
from hf_bert_repro.io.outputs import file_digest
from hf_bert_repro.migrations.records import migrate_audit
from hf_bert_repro.runs.folder import Owner, RunFolder

OWNER = Owner("audit", record="audit.json", lock=".audit.lock")


class AuditRecord(BaseModel):
    """The record of an audit. Its digests are not in the ledger of outputs, so that they move with the folder."""

    version: Literal[1] = 1
    files: list[str] = []
    digests: list[str]  # of the files' contents
    has_digests: bool = True  # if not, any of the files may have been changed
    metrics: dict[str, float] = {}

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: object) -> object:
        return migrate_audit(stored) if isinstance(stored, dict) else stored


def read_earlier(folder: RunFolder) -> AuditRecord:
    """Return the record of the audit that is in the folder, and refuse one whose files have been changed."""
    record = folder.read_record(AuditRecord) or AuditRecord(digests=[])
    _refuse_changed(folder.path, _existing(folder.path, record.files), record)
    return record


@contextmanager
def replacing_audit(folder: RunFolder, earlier: AuditRecord, metrics: dict[str, float]) -> Iterator[Path]:
    """Yield an empty folder, whose files then take the place of the earlier audit's."""
    folder.write_record(earlier)  # a kill from here on leaves a folder that is known for an audit's
    with replacing(folder.path, last=PAGE_FILE) as draft:
        draft.mkdir()
        yield draft
        files = sorted(path.name for path in draft.iterdir())
        digests = [file_digest(draft / name) for name in files]
        old = _existing(folder.path, [*earlier.files, *files])
        _refuse_changed(folder.path, old, earlier)
        if earlier.has_digests:
            for path in old:
                remove(path)
        else:
            _set_aside(folder.path, old)
        folder.write_record(AuditRecord(files=files, digests=digests))
    folder.write_record(AuditRecord(files=files, digests=digests, metrics=metrics))


def _existing(folder: Path, names: Iterable[str]) -> list[Path]:
    wanted = set(names)
    return sorted(path for path in folder.iterdir() if path.name in wanted)


def _refuse_changed(folder: Path, paths: list[Path], record: AuditRecord) -> None:
    if not record.has_digests:
        return
    if changed := [path.name for path in paths if not path.is_file() or file_digest(path) not in record.digests]:
        raise UserError(
            f"{folder} holds files that have been changed or added since the last audit ({some(changed, 3)}), so it "
            "is left as it is. Move or rename them, or choose another --output."
        )


def _set_aside(folder: Path, paths: list[Path]) -> None:
    """Keep the files of an audit that has no digests, because any of them may hold corrections."""
    if not paths:
        return
    kept = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
    kept.mkdir()
    for path in paths:
        path.rename(kept / path.name)
    notice(f"The earlier audit's files may hold your corrections, so they were moved to {kept}.")
