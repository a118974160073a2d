"""Define fine-tuning recipes, and the part of one that a fine-tuned model carries in its config.json."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import ONE_OR_MANY, Overrides, Section, flatten, read_recipe, validate, with_overrides
from hf_bert_repro.recipe.finetune_defaults import (
    DataSize,
    ModelSize,
    enough_epochs,
    for_data,
    for_documents,
    for_model,
)
from hf_bert_repro.recipe.training import TrainingRecipe

CONFIG_KEY = "finetuning"
SHORTEST_LENGTH = 8
_BASE = ModelSize()

LabelType = Literal["bool", "int", "float"]


class DataSettings(Section):
    """The settings for reading a task's files. A column that is not named is inferred."""

    text_column: str | None = None
    more_text_columns: Annotated[tuple[str, ...], ONE_OR_MANY] = ()  # joined to it, as a body is to its subject
    pair_column: str | None = None
    label_columns: Annotated[tuple[str, ...], ONE_OR_MANY] = ()  # several columns make the task multi-label
    # A separator between the labels in one cell also makes the task multi-label.
    label_separator: str | None = Field(default=None, min_length=1)
    encoding: str | None = None
    sheet: str | None = None  # the sheet to read from a workbook
    label_type: LabelType | None = None  # the type of the training labels, if they were not text
    merge_rows: bool = False  # the rows of one text are one example, with all their labels
    # Find what belongs together: a subject and a body, `label` and `label2`, a row for each label of a text. New runs
    # turn it on, so that a run whose stored recipe does not have the key goes on with the examples that it had.
    combine: bool = False
    skip_unlabelled: bool = False  # rows with a blank label are expected, so leaving them out needs no warning
    validation_share: float = Field(default=0.1, ge=0, le=0.5)  # held out when there is no validation file
    # Keep all copies of a text on one side of a hold-out, and rows that were trained on out of the score. The tasks'
    # recipes turn it on, so that a run whose stored recipe does not have the key goes on with the rows that it had.
    separate_copies: bool = False
    # Make macro F1 the main score where classes are skewed. The tasks' recipes turn it on, so that a run whose stored
    # recipe does not have the key goes on choosing by accuracy.
    macro_f1_if_skewed: bool = False
    # With few rows and no validation file, score by cross-validation, and then train on all rows. New runs of
    # `finetune` and `adapt` turn it on.
    cross_validate: bool = False
    # Distil by the whole method: made-up texts, TF-IDF's vote, students from embeddings and batches grouped by length.
    # New runs turn it on, so that a run whose stored recipe does not have the key ends as it would have.
    augment: bool = False
    # Read the text out of unlabelled PDF, Word, HTML and Markdown files. New runs turn it on.
    extract_documents: bool = False


class TaskSettings(Section):
    """The settings for encoding a task's examples and decoding its predictions. Lengths are counted in pieces."""

    window_step: PositiveInt = 128  # the distance between the starts of a context's windows
    max_question_length: PositiveInt = 64
    max_answer_length: PositiveInt = 30
    top_k: PositiveInt = 5  # candidates listed for an answer or a mask
    null_threshold: float | None = None  # abstain above this margin; squad_v2 tunes it unless it is set
    document_context: bool = True  # where a tagged file marks documents, a sentence sees its neighbours
    # Fit a temperature and any thresholds to the validation data. The tasks' recipes turn it on, so that a run whose
    # stored recipe does not have the key ends as it would have.
    calibrate: bool = False
    # Add the training rows' emoji to the vocabulary where they would turn the words that they touch into [UNK]. The
    # tasks' recipes turn it on, so that a run whose stored recipe does not have the key keeps its tokenizer.
    add_emoji: bool = False
    # This says how a long text that has one label is read. None trains on its start, as the paper does, and scores as
    # mean.
    long_text: Literal["auto", "start", "mean", "max"] | None = None


class VariantSettings(Section):
    """The settings for the paper's ablations that add a BiLSTM (sections 5.1 and 5.3). The result is not stock BERT."""

    lstm_layers: int = Field(default=0, ge=0)
    # With these, the encoder is frozen, and the BiLSTM reads the layers that they name.
    features: Literal["embeddings", "second-to-last", "last", "sum-last-four", "concat-last-four", "sum-all"] | None = (
        None
    )

    @model_validator(mode="after")
    def _features_are_read(self) -> Self:
        if self.features and not self.lstm_layers:
            raise ValueError("features need a BiLSTM to read them; set variant.lstm_layers to 1 or more")
        return self


class NewHeadSettings(Section):
    start: Literal["random", "fitted"] = "random"  # "random" is the paper's; "fitted" is a linear probe


class FinetuneRecipe(TrainingRecipe):
    head: NewHeadSettings = NewHeadSettings()
    variant: VariantSettings = VariantSettings()
    data: DataSettings = DataSettings()
    task: TaskSettings = TaskSettings()

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if min(self.training.lengths) < SHORTEST_LENGTH:
            raise ValueError(f"training.max_length must be at least {SHORTEST_LENGTH}")
        return self


class HeadSettings(Section):
    """The settings that `predict` and `evaluate` need in order to treat text as training did."""

    version: Literal[1] = 1
    name: str | None = None  # the task's name; None for a model that was fine-tuned elsewhere
    max_length: int = Field(ge=SHORTEST_LENGTH)
    task: TaskSettings = TaskSettings()
    data: DataSettings = DataSettings()  # the columns that training read
    thresholds: tuple[float, ...] = ()  # in a multi-label task, the least probability of each label, in order
    # The vocabulary only spells these scripts letter by letter, and training never saw them.
    unknown_scripts: tuple[str, ...] = ()
    # A tagger reads a text of up to the second number of words whole, and cuts a longer one into runs of the first.
    row_words: tuple[int, int] = (0, 0)
    # The slope and the intercept that turn the log-odds of an entity's least sure word into those of the entity.
    entity_calibration: tuple[float, float] | None = None
    bert_words: bool = False  # whether a tagger's texts are split by BERT's rule for words, and not by its tokenizer

    @classmethod
    def from_config(cls, saved: Mapping[str, Any] | None, default_length: int) -> Self:
        if saved is None:
            return cls(max_length=default_length, task=TaskSettings(document_context=False))
        if isinstance(saved, Mapping) and saved.get("version", 1) != 1:
            raise UserError("This model was fine-tuned by a newer release of hf_bert_repro. Upgrade the package.")
        return validate(cls, saved, f"`{CONFIG_KEY}` in the model's config.json")


class DataFlags(NamedTuple):
    """The commands' flags about files, under their names in `DataSettings`. None means not given."""

    text_column: str | Sequence[str] | None = None
    pair_column: str | None = None
    label_columns: str | Sequence[str] | None = None
    label_separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def overrides(self) -> dict[str, Any]:
        texts = [self.text_column] if isinstance(self.text_column, str | int) else list(self.text_column or ())
        flags = self._asdict() | {
            "text_column": texts[0] if texts else None,
            "more_text_columns": texts[1:] or None,
            "label_columns": self.label_columns or None,
        }
        return {f"data.{name}": value for name, value in flags.items() if value is not None}

    def settings(self) -> DataSettings:
        """Return the flags as data settings, for the commands that have no recipe."""
        defaults = {"data": {"combine": True, "macro_f1_if_skewed": True}}
        return validate(DataSettings, with_overrides(defaults, self.overrides())["data"], "The flags")


def resolve_recipe(
    default: str,
    source: StrPath | None,
    overrides: Overrides,
    *,
    model: ModelSize = _BASE,
    data: DataSize | None = None,
) -> FinetuneRecipe:
    """Return the paper's recipe `default`, fitted to the model and the data, under the user's `source` and `overrides`.

    A `source` that sets the optimiser or a variant, as the paper's recipes and every stored one do, is a whole method.
    The rules that go by the data then only lengthen a run that has too few steps.
    """
    paper = read_recipe(default, "finetune")
    given = flatten(read_recipe(source, "finetune")) if source is not None else {}
    fitted = for_model(model) | {"data.combine": True}

    def resolve() -> FinetuneRecipe:
        return validate(FinetuneRecipe, reduce(with_overrides, (fitted, given, overrides), paper))

    fitted["training.max_length"] = min(paper["training"]["max_length"], model.positions)
    if given.get("training.phases"):
        fitted["training.max_length"] = None
    tuned = not any(key.startswith(("optimizer.", "variant.")) for key in given)
    if tuned:
        fitted |= for_documents(model, paper)
    if data and data.rows:
        if tuned and not (data.benchmark and "optimizer.name" in overrides):  # its rule is about Adam
            fitted |= for_data(model, data, paper["training"])
        if not data.benchmark:
            needed = enough_epochs(model, data, resolve().training.batch_size, tuned=tuned)
            fitted["training.epochs"] = max(fitted.get("training.epochs", paper["training"]["epochs"]), needed)
    fitted["training.eval_every"] = "epoch" if 1 < (resolve().training.epochs or 0) <= 10 else 0.25
    return resolve()
