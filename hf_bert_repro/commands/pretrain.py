"""`pretrain` trains a model on raw text, and writes a model folder."""

from collections.abc import Sequence

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.pretraining.run import run_pretraining
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.corpus import corpus_overrides
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.folder_run import Publication
from hf_bert_repro.runs.result import RunResult
from hf_bert_repro.teachers.opening import open_teacher


@on_device
def pretrain(
    corpus: Data | Sequence[Data] = (),
    *,
    recipe: StrPath | None = None,
    from_model: StrPath | None = None,
    teacher: StrPath | None = None,
    output: StrPath | None = None,
    tokenizer: StrPath | None = None,
    vocab_size: int | None = None,
    cased: bool | None = None,
    add_words: StrPath | None = None,
    layout: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    time_budget: str | float | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    max_length: int | None = None,
    seed: int | None = None,
    save_every: int | None = None,
    report_to: Sequence[str] | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    public: bool = False,
    allow_pickle: bool = False,
    dry_run: bool = False,
    device: str | None = None,
    overrides: Overrides | None = None,
) -> RunResult:
    """Pre-train a BERT on `corpus`, or continue `from_model` on it. The same call resumes an unfinished run.

    `corpus` is files, folders, globs, Hub data sets, tables in memory or one prepared corpus; with none, Python's docs.
    With no `recipe`, or only changes such as `+no-nsp`, the size and length are chosen to suit the corpus and the
    device. `overrides` sets any recipe field by its dotted name; the other arguments are short for the commonest ones.

    With a `teacher`, any encoder at least as wide, the model takes its vocabulary and learns its features on the
    corpus.

    With `dry_run`, the corpus is prepared and a few steps are timed. No model is saved, and the result's `metrics` are
    the expected `seconds`, `steps`, `tokens`, `epochs` and `peak_memory_bytes`.
    """
    changes = flag_overrides(**locals()) | corpus_overrides(**locals())
    return run_pretraining(
        corpus,
        recipe,
        changes,
        output,
        start=StoredModel(from_model, allow_pickle) if from_model else None,
        teacher=open_teacher(teacher, allow_pickle) if teacher else None,
        publication=Publication(push_to_hub, private, public),
        dry_run=dry_run,
    )
