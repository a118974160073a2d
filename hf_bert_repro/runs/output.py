"""The folder that a training command fills: whether it is finished and whole, and what it keeps once it is."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.inference.trained_rows import TRAINED_ROWS_FILE
from hf_bert_repro.io.disk import remove, replacing
from hf_bert_repro.io.outputs import file_digest
from hf_bert_repro.record import RECORD_FILE, RunRecord
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.manifest import RunManifest
from hf_bert_repro.runs.private import PREDICTIONS, PrivateFolder
from hf_bert_repro.runs.result import METRICS_FILE, write_metrics
from hf_bert_repro.training.checkpoints import Checkpoints

WEIGHTS_FILE = "model.safetensors"
STAGES, CORPUS, TEACHER = "stages", "corpus", "teacher"  # working folders
_WORKING_FOLDERS = (STAGES, CORPUS, TEACHER)
KEPT_FOLDERS = (CORPUS, "wandb")  # they go to the private folder; W&B's has the command line and the machine's paths
_SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")


class ModelOutput:
    """Only the main process uses it. A stage has no `private` folder, since it is a working folder itself."""

    def __init__(self, folder: RunFolder, private: PrivateFolder | None) -> None:
        self.folder, self.path, self.private = folder, folder.path, private

    def is_finished(self, manifest: RunManifest | None) -> bool:
        """Return whether the run has nothing left to train. Scores that were lost are written again."""
        if manifest is None or not manifest.finished:
            return False
        lost = lost_files(self.path, manifest.files)
        if WEIGHTS_FILE not in lost and manifest.weights not in (None, file_digest(self.path / WEIGHTS_FILE)):
            changed = f"{self.path / WEIGHTS_FILE} has been changed since its run wrote it"
            if set(lost) - {METRICS_FILE, RECORD_FILE}:
                raise UserError(f"{changed}, so the run is not repeated over it. Choose another --output.")
            warn(f"{changed}, so the scores may not be its own.")
        record = manifest.record or (None if RECORD_FILE in lost else RunRecord.load(self.path))
        if lost and record and set(lost) <= {METRICS_FILE, RECORD_FILE}:
            with replacing(self.path) as draft:
                draft.mkdir()
                if METRICS_FILE in lost:
                    write_metrics(draft, record.metrics)
                if RECORD_FILE in lost:
                    record.save(draft)
            notice(f"Wrote {' and '.join(lost)} again.")
        elif lost:
            # This run's own working files are gone, so any of their names is now somebody else's.
            names = (*_WORKING_FOLDERS, *KEPT_FOLDERS, PREDICTIONS)
            if manifest.cleared and manifest.files and (found := [p.name for n in names for p in self.path.glob(n)]):
                raise UserError(
                    f"The run in {self.path} has lost {', '.join(lost)}. Making that again would replace "
                    f"{', '.join(dict.fromkeys(found))}. Move that out of the folder, and repeat the command."
                )
            warn(f"The finished run in {self.path} has lost {', '.join(lost)}, so what is missing is made again.")
            return False
        write_card(self.path)
        if absent := [name for name in manifest.files if not (self.path / name).exists()]:
            notice(f"The folder has lost {', '.join(absent)}, without which the model still runs.")
        return True

    def complete(self, manifest: RunManifest, fill: Callable[[Path], None]) -> RunManifest:
        """Have `fill` write the model into an empty folder, move that in, and mark the run as finished."""
        with replacing(self.path) as draft:
            draft.mkdir()
            fill(draft)
            files = sorted(path.name for path in draft.iterdir() if not path.match(PREDICTIONS))
        write_card(self.path)
        ending = {"weights": file_digest(self.path / WEIGHTS_FILE), "record": RunRecord.require(self.path)}
        manifest = manifest.model_copy(update={"finished": True, "cleared": False, "files": files, **ending})
        self.folder.write_record(manifest)
        return manifest

    def clear(self, manifest: RunManifest) -> None:
        """Move what holds the user's text to the private folder, and delete the working files."""
        if manifest.cleared:
            return
        predictions, folders = [], [self.path / name for name in _WORKING_FOLDERS]
        if self.private is not None:
            predictions = sorted(self.path.glob(PREDICTIONS))
            self.private.take_files(predictions)
            for name, stage in manifest.spare.items():
                self.private.take_folder(self.path / STAGES / stage, name, without=PREDICTIONS)
            for name in KEPT_FOLDERS:
                self.private.take_folder(self.path / name, name)
                folders.append(self.path / name)
        checkpoints = Checkpoints(self.path / "checkpoints")
        checkpoints.prune(keep=0)
        for path in [*predictions, *folders, *checkpoints.folder.glob("damaged-step-*")]:
            with suppress(OSError):  # renamed first, so that a kill leaves no half that could be taken for the whole
                remove(path.replace(self.path / f".{path.name}.0.partial"))
        self.folder.write_record(manifest.model_copy(update={"cleared": True}))


def lost_files(folder: Path, written: Collection[str] = ()) -> list[str]:
    """Return the essential files of a finished run that are missing or cut short. `written` lists all that it had."""
    lost = []
    try:
        with safe_open(folder / WEIGHTS_FILE, framework="np"):
            pass
    except (OSError, SafetensorError):
        lost.append(WEIGHTS_FILE)
    for name in (*_SETTINGS_FILES, RECORD_FILE, METRICS_FILE, *{TRAINED_ROWS_FILE}.intersection(written)):
        try:
            json.loads((folder / name).read_bytes())
        except (OSError, ValueError):
            lost.append(name)
    return lost
