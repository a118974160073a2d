"""Run `adapt search` in its folder: check the request, resume or refuse, and write the model."""

import os
from collections.abc import Sequence, Sized
from pathlib import Path

from hf_bert_repro import clock
from hf_bert_repro.console import notice, warning_once
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.stages import ADAPT
from hf_bert_repro.distillation.students import AUTO
from hf_bert_repro.embedding.documents import Documents
from hf_bert_repro.embedding.encoder import TextEncoder, open_text_encoder
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.io.disk import remove
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.record import DataRecord
from hf_bert_repro.retrieval.adaptation.inputs import Models, SearchData
from hf_bert_repro.retrieval.adaptation.stages import SHARES, SHARES_WITH_STUDENT, Outcome, Stages, make_recipe
from hf_bert_repro.retrieval.adaptation.training_texts import TrainingTexts
from hf_bert_repro.retrieval.judgements import Columns, Flag
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.runs.folder_run import default_output
from hf_bert_repro.runs.manifest import RunManifest, run_key
from hf_bert_repro.runs.output import ModelOutput
from hf_bert_repro.runs.result import RunResult, TrainedModel
from hf_bert_repro.training.log import LOG_FILE

_LEAST_BUDGET = 30  # seconds
_FEWEST_PASSAGES = 8
_DOING = {
    "encoding": "Encode the passages, and queries that are cut from them",
    "ranking": "Fit a vector for each token to your documents, and to the rankings of a whole search",
    "vectors": "Teach the student the adapted encoder's vectors",
}


def adapt_search(
    unlabelled: Documents = (),
    *,
    train: Data | None = None,
    validation: Data | None = None,
    output: StrPath | None = None,
    teacher: StrPath | None = None,
    student: StrPath = AUTO,
    time_budget: str | float = "10m",
    dry_run: bool = False,
    text_column: Flag = None,
    pair_column: str | None = None,
    label_column: Flag = None,
    encoding: str | None = None,
    sheet: str | None = None,
    seed: int | None = None,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Adapt a sentence encoder to the documents, and to the pairs of a query and its answer in `train`.

    `validation` holds judged queries, by which the result is compared with its start. The same call resumes.
    """
    began, given = clock.now(), flag_overrides(seed=seed, overrides=overrides)
    training = make_recipe({}, {**given, "training.time_limit": time_budget}).training
    if (seconds := training.time_limit or 0) < _LEAST_BUDGET:
        raise UserError(f"{duration(seconds)} is too little. Give --time-budget {duration(_LEAST_BUDGET)} or more.")
    has_documents = isinstance(unlabelled, str) or not isinstance(unlabelled, Sized) or len(unlabelled) > 0
    if not has_documents and train is None and validation is None:
        raise UserError("Name the documents with --unlabelled, or pairs of a query and its answer with --train.")
    if Runtime().processes > 1:
        raise UserError("`adapt search` runs in one process. Start it without a launcher.")
    columns = Columns.of(text_column, pair_column, label_column, encoding, sheet)

    with warning_once():
        data = SearchData.read(unlabelled if has_documents else None, train, validation, columns, training.seed)
        models = Models.choose(teacher, student, data.sample(), allow_pickle)
        inputs = {"task": "search", "settings": digest(run_key([], given)), "time budget": f"{seconds:g}"}
        inputs |= data.fingerprints() | models.inputs()
        with RunFolder(output or default_output("adapt", digest(inputs)), ADAPT).claimed() as folder:
            result = ModelOutput(folder, None)
            if earlier := folder.read_record(RunManifest):
                earlier.refuse(folder.path, earlier.changed_inputs(inputs))
                if _has_modules(folder.path, earlier) and result.is_finished(earlier):
                    notice(f"The run in {folder.path} is already finished.")
                    result.clear(earlier)
                    return RunResult(folder.path, TrainedModel.load(folder.path).metrics)
            base = open_text_encoder(models.base.name, precision=training.precision, allow_pickle=allow_pickle)
            texts = _training_texts(base, data, training.seed)
            plan = _announce(models, texts, seconds)
            if dry_run:
                return RunResult(folder.path, plan)
            manifest = earlier if earlier and not earlier.finished else RunManifest(inputs=inputs, spare={})
            folder.write_record(manifest)
            stages = Stages(folder, manifest, models, base, texts, given, seconds, began)
            outcome = stages.run()

            sources = {"--unlabelled": unlabelled, "--train": train, "--validation": validation}
            names = {flag: _public_names(value) for flag, value in sources.items()}
            command = [
                "adapt",
                "search",
                *(part for flag, own in names.items() for name in own for part in (flag, name)),
            ]
            command += _flags(teacher, student, seconds, columns, given)
            _write(result, stages, outcome, [name for own in names.values() for name in own], command)
            notice(f"The model is in {folder.path}, after {duration(stages.seconds)}.")
            return RunResult(folder.path, outcome.metrics)


def _has_modules(folder: Path, manifest: RunManifest) -> bool:
    """Return whether a finished run still has the files without which its vectors would be others."""
    needed = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]
    needed += [f"{name}/model.safetensors" for name in manifest.files if name.endswith("_Dense")]
    return all((folder / name).is_file() for name in needed)


def _training_texts(base: TextEncoder, data: SearchData, seed: int) -> TrainingTexts:
    documents = [passages for document in data.documents if (passages := base.passages(document))]
    if (count := sum(map(len, documents))) >= _FEWEST_PASSAGES:
        texts = TrainingTexts.of(documents, data.train, data.validation, seed)
        if texts.check:
            return texts
    raise UserError(
        f"There is too little text to adapt an encoder to (passages: {count:,}). Add documents, or search these with "
        f"`bert-repro search --model {base.model.name}`."
    )


def _announce(models: Models, texts: TrainingTexts, seconds: float) -> dict[str, float]:
    """Say what will be done, and return the seconds of each stage if every one takes all that it may."""
    teacher = f", with {models.teacher.name} as a teacher" if models.teacher else ""
    queries = f", and {len(texts.train):,} queries to train on" if texts.train else ""
    notice(f"Read {len(texts.ids):,} documents, with {len(texts.rows):,} passages{queries}.")
    notice(f"Encoder: {models.base.name}{teacher}.\nPlan, for {duration(seconds)} at most:")
    plan: dict[str, float] = {}
    for stage, share in (SHARES_WITH_STUDENT if models.student else SHARES).items():
        plan[f"seconds/{stage}"] = round(share * (seconds - sum(plan.values())))
        notice(f"  {len(plan)}. {_DOING[stage]} ({duration(plan[f'seconds/{stage}'])}).")
    return plan


def _public_names(sources: object) -> list[str]:
    """Return the names of the files among `sources`, as a card may show them. Texts in memory have none."""
    if isinstance(sources, str | os.PathLike):
        return [public_name(sources)]
    parts = sources if isinstance(sources, list | tuple) else ()
    paths = (part for part in parts if isinstance(part, str | os.PathLike))
    return [public_name(path) for path in paths if os.path.exists(path)]  # noqa: PTH110 - a text is no valid path


def _flags(teacher: StrPath | None, student: StrPath, seconds: float, columns: Columns, given: Overrides) -> list[str]:
    names = ("--text-column", "--pair-column", "--label-column", "--encoding", "--sheet")
    flags = {"--teacher": teacher and public_name(teacher), "--student": public_name(student)}
    flags |= {"--time-budget": f"{seconds:g}s", **dict(zip(names, columns, strict=True))}
    settings = (("--set", f"{key}={value}") for key, value in given.items())
    return [str(part) for pair in (*flags.items(), *settings) if pair[1] for part in pair]


def _write(result: ModelOutput, stages: Stages, outcome: Outcome, names: Sequence[str], command: list[str]) -> None:
    models, texts, made = stages.models, stages.texts, outcome.encoder
    counts = {"documents": len(texts.ids), "passages": len(texts.rows)}
    if texts.train:
        counts["training queries"] = len(texts.train)
    model = LoadedModel(made.network, made.source.tokenizer, models.trained_rows(texts.train))
    data = DataRecord(names=list(dict.fromkeys(names)), counts=counts)
    trained = outcome.run.result(
        model, outcome.metrics, outcome.recipe, task="search", data=data, base_model=models.base.name
    )
    facts: dict[str, object] = {"command": command, "seconds": stages.seconds}
    if models.student:
        facts |= {"teacher": public_name(models.base.name), **models.student.origin()}
    elif models.teacher:
        facts["teacher"] = public_name(models.teacher.name)
    if not outcome.is_adapted:
        facts |= {"steps": 0, "examples": 0, "tokens": 0, "planned_steps": None, "teacher": None}
    trained.record = trained.record.model_copy(update=facts)

    def fill(draft: Path) -> None:
        trained.write(draft, outcome.run.folder / LOG_FILE)
        made.write_modules(draft)
        for module in draft.glob("?_*"):  # a folder cannot replace one that an earlier attempt left
            remove(result.path / module.name)

    result.clear(result.complete(stages.manifest, fill))
