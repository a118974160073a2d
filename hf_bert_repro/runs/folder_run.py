"""A training run with a folder: from an empty or half-used one to a finished model folder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from accelerate.utils import set_seed

from hf_bert_repro.console import notice
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.hub.contents import CARD_FILE, RECIPE_FILE
from hf_bert_repro.hub.licences import check_licence
from hf_bert_repro.hub.publishing import check_credentials, check_visibility, publish_folder
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.disk import write_text
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe
from hf_bert_repro.recipe.training import TrainingRecipe, TrainingSettings
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.manifest import R, RunManifest, resumed_data, settings_digest
from hf_bert_repro.runs.output import CORPUS, KEPT_FOLDERS, STAGES, WEIGHTS_FILE, ModelOutput
from hf_bert_repro.runs.private import PREDICTIONS, PrivateFolder
from hf_bert_repro.runs.result import RunResult, TrainedModel, without_paths
from hf_bert_repro.runs.run import Run
from hf_bert_repro.training.budget import Budget
from hf_bert_repro.training.checkpoints import Checkpoints
from hf_bert_repro.training.log import LOG_FILE
from hf_bert_repro.training.tracking import check_trackers

_OWNER = Owner("run", record="checkpoints/bert-repro.json", lock="checkpoints/bert-repro.lock")
_MODEL_FILES = ("config.json", WEIGHTS_FILE, CARD_FILE)


class Publication(NamedTuple):
    """What --push-to-hub, --private and --public ask for."""

    repo_id: str | None = None
    private: bool = False
    public: bool = False


class FolderRun(Run):
    """Every process calls every method. Only the main one writes."""

    def __init__(
        self,
        output: ModelOutput,
        runtime: Runtime,
        asked: Overrides,
        publication: Publication,
        budget: Budget | None,
        began: float | None,
    ) -> None:
        super().__init__(runtime, budget, began)
        self.folder, self.private = output.path, output.private
        self._output, self._asked, self._publication = output, asked, publication
        self._kept: list[str] = []
        self._already_finished: bool | None = None
        self.inputs: dict[str, str] = {}  # to be filled in before `earlier_result` or `train`
        # The second is None unless there is a checkpoint or a finished model.
        self._found, earlier = runtime.on_main(self._earlier_work)
        self.earlier = earlier
        self._manifest = earlier or RunManifest(asked=settings_digest(asked))
        self.choices, self.stages = dict(self._manifest.choices), dict(self._manifest.stages)
        if earlier:
            self.workload, self.seconds_before = earlier.workload, earlier.seconds_before
            runtime.may_take_bf16 &= earlier.may_take_bf16
            if earlier.finished and earlier.record:  # a lost model is made again as it was
                self.budget = Budget.exactly(earlier.workload)

    @property
    def corpus_folder(self) -> Path:
        """Return where the run's prepared corpus lies, or is to be built."""
        own = self.folder / CORPUS
        if self.private and self.earlier and self.earlier.finished and not own.exists():
            return self.private.path / CORPUS
        return own

    def resumed(self, recipe: R) -> R:
        if self.earlier is None:
            return recipe
        self._kept = self.earlier.changed_settings(recipe)
        return self.earlier.resumed(recipe, self._asked)

    def data_settings(self, draft: FinetuneRecipe) -> DataSettings:
        """Return the settings to read the data with. They are kept at once, since stages depend on them."""
        if self.earlier:
            return self.resumed(draft).data
        has_stages = self.runtime.on_main((self.folder / STAGES).exists)
        stored = self._found.recipe.get("data", {}) if self._found and has_stages else None
        settings = resumed_data(draft.data, stored, self._asked)
        manifest = RunManifest(recipe={"data": settings.model_dump(mode="json")})
        self.runtime.on_main(lambda: self._output.folder.write_record(manifest))
        return settings

    def require_same(self, recipe: TrainingRecipe) -> None:
        """Refuse a folder in which another run has begun."""
        if earlier := self.earlier:
            earlier.refuse(self.folder, earlier.changed_settings(recipe) + earlier.changed_inputs(self.inputs))

    def earlier_result(self, recipe: TrainingRecipe) -> TrainedModel | None:
        self.require_same(recipe)
        if self._already_finished is None:
            self._already_finished = self.runtime.on_main(lambda: self._output.is_finished(self.earlier))
        if not self._already_finished:
            return None
        notice(f"The run in {self.folder} is already finished.")
        has_recipe = self.runtime.on_main((self.folder / RECIPE_FILE).exists)
        if not has_recipe or recipe.card.model_dump(mode="json") != self._manifest.recipe.get("card"):
            self._record(without_paths(recipe))
            self.runtime.on_main(lambda: write_card(self.folder))
        return TrainedModel.load(self.folder)

    def start(self, recipe: TrainingRecipe, rows: TrainedRows | None) -> None:
        super().start(recipe, rows)
        self.require_same(recipe)
        if self._publication.repo_id:
            check_licence(recipe.card.license)
        if self._kept:
            notice("The run keeps the settings that it began with, in place of these:\n  " + "\n  ".join(self._kept))
        if private := self.private:
            self.runtime.on_main(lambda: private.check(PREDICTIONS, *self._kept_folders(recipe)))
        begun = {"inputs": self.inputs, "records_all_inputs": True, "choices": self.choices, "cleared": False}
        done = {"workload": self.workload, "seconds_before": self.seconds_before, "stages": self.stages}
        self._manifest = self._manifest.model_copy(update={**begun, **done})
        self._record(recipe)
        if rows is not None:  # now, since a checkpoint can serve as a model too
            self.runtime.on_main(lambda: rows.save(self.folder))

    def finish(self, trained: TrainedModel, *, command: Sequence[str] = (), **facts: str | bool | None) -> RunResult:
        """Make the folder a model folder, and publish it if that was asked. `facts` are further fields of run.json."""
        if isinstance(model := trained.model, LoadedModel):
            assert trained.recipe is not None
            trained.record = trained.record.model_copy(update={"command": list(command), **facts})
            recipe = without_paths(trained.recipe).model_dump(mode="json")
            manifest = self._manifest.model_copy(update={"recipe": recipe, "workload": self.workload})
            self._manifest = self.runtime.on_main(
                lambda: self._output.complete(manifest, lambda draft: trained.write(draft, self.folder / LOG_FILE))
            )
            model.saved_in(self.folder)
            notice(f"The model is in {self.folder}.")
        if not self._manifest.cleared:
            self.runtime.on_main(lambda: self._output.clear(self._manifest))
            if self.private:
                self.private.announce()
        repo_id, private, public = self._publication
        if repo_id:
            found = self.runtime.on_main(lambda: publish_folder(self.folder, repo_id, private=private, public=public))
            notice(f"Published at {found['url']}")
        return RunResult(self.folder, dict(trained.metrics))

    def _kept_folders(self, recipe: TrainingRecipe) -> list[str]:
        """Return the names of the folders that this run will move to its private folder."""
        return [name for name in KEPT_FOLDERS if (self.folder / name).exists() or name in recipe.training.report_to]

    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints")

    def _part_folder(self, name: str) -> Path:
        return self.folder / STAGES / name

    def _earlier_work(self) -> tuple[RunManifest | None, RunManifest | None]:
        folder = self._output.folder
        manifest = folder.read_record(RunManifest)
        if manifest is None:
            folder.write_record(RunManifest())
        elif manifest.finished or any(self._checkpoints().folder.glob("*step-*")):
            return manifest, manifest
        elif found := [name for name in _MODEL_FILES if (self.folder / name).exists()]:
            raise folder.occupied(found)
        return manifest, None

    def _record(self, recipe: TrainingRecipe) -> None:
        self._manifest = self._manifest.model_copy(update={"recipe": recipe.model_dump(mode="json")})

        def write() -> None:
            self._output.folder.write_record(self._manifest)
            write_text(self.folder / RECIPE_FILE, recipe.to_yaml())

        self.runtime.on_main(write)


@contextmanager
def open_run(
    output: StrPath | None,
    *,
    name: str,
    training: TrainingSettings,
    publication: Publication = Publication(),  # noqa: B008 (it is a tuple)
    key: str = "",
    asked: Overrides | None = None,
    is_stage: bool = False,
    budget: Budget | None = None,
    began: float | None = None,
) -> Iterator[FolderRun]:
    """Join the other processes, take the output folder and seed every generator. Make the model inside the block.

    With no `output`, the folder under `runs/` is named after `key`, so that the same command finds it again.
    `asked` holds the settings that the user chose, as opposed to defaults. A stage of a longer job keeps its
    predictions in its own folder.
    """
    runtime = Runtime(precision=training.precision)
    check_trackers(training.report_to)
    _check_publication(publication, runtime)
    if output is None:
        output = default_output(name, key)
    with RunFolder(output, _OWNER).claimed(runtime.on_main) as folder:
        private = None if is_stage else PrivateFolder(folder.path)
        run = FolderRun(ModelOutput(folder, private), runtime, asked or {}, publication, budget, began)
        if not all(runtime.gather(folder.has_record)):
            raise UserError(
                f"Not every machine sees {folder.path}. Choose an --output on a file system that they share."
            )
        set_seed(training.seed)
        yield run


def default_output(name: str, key: str) -> Path:
    """Return a folder under `runs/` that the same command finds again, and say which it is."""
    output = Path("runs", f"{name}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}")
    notice(f"The output folder is {output}.")
    return output


def _check_publication(publication: Publication, runtime: Runtime) -> None:
    asked, private, public = publication
    check_visibility(private=private, public=public)
    if asked:
        repo_id = runtime.on_main(lambda: check_credentials(asked))
        notice(f"The model will go to {repo_id}. If that is new, it will be {'public' if public else 'private'}.")
    elif private or public:
        raise UserError(f"--{'public' if public else 'private'} goes with --push-to-hub.")
