"""Everything that fine-tuning reads before its first step, whether our loop or Trainer then takes the steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe, ModelSettings
from hf_bert_repro.record import DataRecord
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.heads import HEADS, Head
from hf_bert_repro.tasks.labels import choose_labels, listed
from hf_bert_repro.tasks.sources import HubSplit, Sources, find_sources
from hf_bert_repro.tasks.splits import Split, hold_out, read_split
from hf_bert_repro.tasks.tags import entity_types

if TYPE_CHECKING:
    from transformers import BertTokenizer

_HIGH_UNKNOWN_RATE = 0.05


@dataclass
class TrainingData:
    task: Task
    train: Split
    validation: list[Split]  # MNLI has two; there is none if nothing could be held out

    def head(self, tokenizer: "BertTokenizer", recipe: FinetuneRecipe, existing_labels: Sequence[str] = ()) -> Head:
        labels = choose_labels(self.train, existing_labels)
        for split in self.validation:
            need, have = set(split.label_counts()), set(labels)
            if self.task.kind == "tags":
                need, have = set(entity_types(need)), set(entity_types(have))
            if unseen := need - have:
                warn(f"Labels that training lacks, so the model will get them wrong: {listed(unseen)}.")
        in_documents = bool(self.train.documents)
        settings = ModelSettings(
            name=self.task.name,
            max_length=recipe.training.max_length,
            task=recipe.task.model_copy(update={"document_context": recipe.task.document_context and in_documents}),
            data=self.train.columns,
        )
        return HEADS[self.task.kind](tokenizer, settings, labels, multi_label=self.train.multi_label)

    def record(self) -> DataRecord:
        splits = [self.train, *self.validation]
        sources = [source for split in splits for source in split.sources]
        names = {"train": "training", "validation_mismatched": "mismatched validation"}
        origins = (each.hub_id if isinstance(each, HubSplit) else printable(each.name) for each in sources)
        return DataRecord(
            names=list(dict.fromkeys(origins)),
            hub_ids=sorted({source.hub_id for source in sources if isinstance(source, HubSplit)}),
            languages=["en"] if self.task.is_glue else [],
            counts={f"{names.get(split.name, split.name)} examples": len(split.examples) for split in splits},
        )


def read_training_data(
    task: Task, data: StrPath | None, train: StrPath | None, validation: StrPath | None, settings: DataSettings
) -> TrainingData:
    sources = _find(task, data, train, validation)
    whole = read_split(task, "train", sources.pop("train"), settings)
    whole.require_labels()
    splits = [read_split(task, name, paths, settings, whole.columns) for name, paths in sources.items()]
    for split in splits:
        split.require_labels()
        if bool(split.columns.pair_column) != bool(whole.columns.pair_column) or split.multi_label > whole.multi_label:
            raise UserError(
                f"{split.location} has other kinds of text or label than {whole.location}. Make them alike."
            )
        if whole.multi_label:
            split.make_multi_label()
    if not splits:
        whole, held_out = hold_out(whole, settings.validation_share)
        splits = [held_out] if held_out else []
    if task.allows_no_answer and all(example.answers for example in whole.examples):
        warn(f"{whole.location} has no unanswerable question, so the model will not learn when to abstain.")
    return TrainingData(task, whole, splits)


def encode_split(head: Head, split: Split, *, training: bool = False) -> Encoded:
    """Encode, and say what was lost. GLUE's dev sets are cut as in the paper, and other long text gets windows."""
    task = split.reading.task
    encoded = head.encode(split.examples, training=training, truncate=task.is_glue)
    if not len(encoded):
        raise UserError(
            f"No answer in {split.location} is part of its context, so there is nothing to train on. "
            "Copy each answer from its context, letter for letter. For answers such as yes and no, use classify."
        )
    windows = f" in {len(encoded):,} windows" * (len(encoded) != len(split.examples))
    cut = "with the question truncated" if task.kind == "answers" else f"truncated to {head.settings.max_length} tokens"
    notice(f"{split.name.capitalize()}: {len(split.examples):,} examples{windows}; {encoded.truncated:,} {cut}.")
    if encoded.left_out:
        warn(f"Questions left out of training because their answer is not in their context: {encoded.left_out:,}.")
    if (rate := encoded.share_of(head.tokenizer.unk_token_id)) > _HIGH_UNKNOWN_RATE:
        warn(f"{rate:.0%} of the pieces of {split.location} are [UNK]. Use a model whose vocabulary suits the text.")
    return encoded


def _find(task: Task, data: StrPath | None, train: StrPath | None, validation: StrPath | None) -> Sources:
    if data is not None and train is not None:
        raise UserError("Give --data or --train, not both. --validation goes with either.")
    origin = data if train is None else train
    sources = find_sources(
        task, origin, ("train",) if train or validation else ("train", "validation"), file_is="train"
    )
    if "train" not in sources:
        raise UserError(f"{origin or task.hub_id} has no training data. Name the file with --train.")
    if validation is not None:
        if not (found := find_sources(task, validation, ("validation",), file_is="validation")):
            raise UserError(f"{validation} has no validation data. Name the file itself.")
        sources |= found
    return sources
