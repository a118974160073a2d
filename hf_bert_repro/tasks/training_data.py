"""Read all the data that fine-tuning needs before its first step, whether our loop or Trainer takes the steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, HubSplit, data_name
from hf_bert_repro.recipe.finetune import DataSettings, FinetuneRecipe, HeadSettings
from hf_bert_repro.record import DataRecord
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.hold_out import fold_numbers, hold_out
from hf_bert_repro.tasks.data.sources import SplitSources, find_sources
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tokenization.tokenizer import WordPieces

MOST_CROSS_VALIDATED = 5000  # examples; with more, the last tenth teaches too little to be worth a second run
_FURTHER_FOLDS = 4
_ENOUGH_SCORED = 300  # examples, which give a 95% interval of about 5 points each way


class Fold(NamedTuple):
    train: Split
    held_out: Split


class TrainingFiles(NamedTuple):
    """The data that --data, --train and --validation name."""

    data: Data | None = None
    train: Data | None = None
    validation: Data | None = None

    def flags(self) -> list[str]:
        """Return the flags that name the same data, with no local path in them."""
        named = {flag: data for flag, data in self._asdict().items() if data is not None}
        return [part for flag, data in named.items() for part in (f"--{flag}", printable(data_name(data)))]

    def find(self, task: Task) -> SplitSources:
        data, train, validation = self
        if data is not None and train is not None:
            raise UserError("Give --data or --train, not both. --validation goes with either.")
        origin = data if train is None else train
        wanted = ("train",) if train is not None or validation is not None else ("train", "validation")
        if "train" not in (sources := find_sources(task, origin, wanted, file_is="train")):
            raise UserError(f"{origin or task.hub_id} has no training data. Name the file with --train.")
        if validation is not None:
            if not (found := find_sources(task, validation, ("validation",), file_is="validation")):
                raise UserError(f"{validation} has no validation data. Name the file itself.")
            sources |= found
        return sources


@dataclass
class TrainingData:
    task: Task
    train: Split
    validation: list[Split]  # MNLI has two; there is none if nothing could be held out
    settings: DataSettings  # the settings with which the data was read
    model_labelled: bool = False  # whether the validation labels are a teacher's
    has_baselines: bool = True  # whether real labels lie on both sides, so that simple methods can be scored
    whole: Split | None = None  # every labelled row, if the final model is to learn the held-out ones too
    pooled_folds: Sequence[Fold] = ()  # the folds whose held-out rows make up `validation`, if it is cross-validated
    further_rows: Callable[[Split], list[Example]] | None = None  # gives model-labelled rows to learn beside a split's

    @property
    def splits(self) -> list[Split]:
        return [self.train, *self.validation]

    @property
    def never_learnt(self) -> list[Example]:
        """Return the validation examples, unless the final model learns them."""
        return [] if self.whole else [example for split in self.validation for example in split.examples]

    def fingerprints(self, digits: int | None = 16) -> dict[str, str]:
        return {f"{split.name} data": split.fingerprint()[:digits] for split in self.splits}

    def learnt(self, train: Split) -> Split:
        """Return all that a model learns from these training rows."""
        return replace(train, examples=[*train.examples, *self.further_rows(train)]) if self.further_rows else train

    def folds(self) -> list[Fold]:
        """Return the hold-out, and then as many further folds as it takes to score enough rows."""
        folds = [Fold(self.train, self.validation[0])]
        if self.whole is None:
            return folds
        numbers = dict(zip(map(id, self.train.examples), fold_numbers(self.train, _FURTHER_FOLDS), strict=True))
        for number in sorted(set(numbers.values())):
            if sum(len(fold.held_out.examples) for fold in folds) >= _ENOUGH_SCORED:
                break
            held_out = [each for each in self.train.examples if numbers[id(each)] == number]
            rest = replace(
                self.train, examples=[each for each in self.whole.examples if numbers.get(id(each)) != number]
            )
            if rest.label_counts() or not self.whole.label_counts():
                folds.append(Fold(rest, replace(self.validation[0], examples=held_out)))
        return folds

    def pooled(self, count: int) -> "TrainingData":
        """Return the data with the held-out rows of its first `count` folds as the validation rows."""
        if count == 1:
            return self
        folds = self.folds()[:count]
        examples = [example for fold in folds for example in fold.held_out.examples]
        return replace(self, validation=[replace(self.validation[0], examples=examples)], pooled_folds=folds)

    def with_all_labels(self) -> "TrainingData":
        return TrainingData(self.task, self.whole or self.train, [], self.settings, further_rows=self.further_rows)

    def head(self, tokenizer: WordPieces, recipe: FinetuneRecipe, existing_labels: Sequence[str] = ()) -> Head:
        labels = kind_of(self.task).choose_labels(self.whole or self.train, self.validation, existing_labels)
        in_documents = bool(self.train.documents)
        settings = HeadSettings(
            name=self.task.name,
            max_length=recipe.training.max_length,
            task=recipe.task.model_copy(update={"document_context": recipe.task.document_context and in_documents}),
            data=self.train.columns,
        )
        return kind_of(self.task).head(Vocabulary.of(tokenizer), settings, tuple(labels), self.train.multi_label)

    def record(self) -> DataRecord:
        splits = self.splits
        sources = [source for split in splits for source in split.sources]
        names = {"train": "training", "validation_mismatched": "mismatched validation"}
        origins = (each.hub_id if isinstance(each, HubSplit) else printable(each.name) for each in sources)
        return DataRecord(
            names=list(dict.fromkeys(origins)),
            hub_ids=sorted({source.hub_id for source in sources if isinstance(source, HubSplit)}),
            languages=list(self.task.languages),
            counts={f"{names.get(split.name, split.name)} examples": len(split.examples) for split in splits},
        )


def read_training_data(
    task: Task, files: TrainingFiles, settings: DataSettings, known: DataSettings | None = None
) -> TrainingData:
    """Read the training and validation rows. `known` has the columns that a model was trained on."""
    sources = files.find(task)
    whole = read_split(task, "train", sources.pop("train"), settings, known).require_labels()
    splits = [read_split(task, name, paths, settings, whole.columns) for name, paths in sources.items()]
    if whole.found.listed and any(split.multi_label for split in splits):
        whole.make_multi_label()
    for split in splits:
        split.require_labels()
        if bool(split.columns.pair_column) != bool(whole.columns.pair_column) or split.multi_label > whole.multi_label:
            raise UserError(
                f"{split.location} has other kinds of text or label than {whole.location}. Make them alike."
            )
        if whole.multi_label:
            split.make_multi_label()
    train, learnt_last = whole, None
    if not splits:
        train, held_out = hold_out(whole, settings.validation_share, separate_copies=settings.separate_copies)
        splits = [held_out] if held_out else []
        if held_out and settings.cross_validate and len(whole.examples) <= MOST_CROSS_VALIDATED:
            learnt_last = whole
    for split in splits:
        split.training_counts = train.label_counts()
    kind_of(task).warn_of_gaps(learnt_last or train)
    settings = settings.model_copy(update={"cross_validate": learnt_last is not None})  # a recipe says what was done
    return TrainingData(task, train, splits, settings, whole=learnt_last)
