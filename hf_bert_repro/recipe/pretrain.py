"""Define the pre-training recipe, and choose a size, a length and a dropout for a user who named none."""

import math
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, Section, read_recipe, validate, with_overrides
from hf_bert_repro.recipe.corpus import CorpusSettings, ObjectiveSettings
from hf_bert_repro.recipe.training import TrainingRecipe

HEAD_WIDTH = 64
SIZES = ("tiny", "mini", "small", "medium", "base", "large")

# These are fixed guesses, not measurements, so that the same command makes the same choice when it resumes.
_CPU_FLOPS, _ACCELERATOR_FLOPS = 1e11, 4e13
_CPU_SECONDS, _ACCELERATOR_SECONDS = 30 * 60, 4 * 3600
_MOST_PASSES, _MOST_PASSES_WITH_HELP = 40, 10
_FEWEST_STEPS = 200
_MOST_PASSES_WITHOUT_DROPOUT = 20  # at this many passes, dropout and no dropout score the same
_TOKENS_PER_PARAMETER = 20  # the least training that a size is worth choosing for


class ModelSettings(Section):
    """The architecture, under `BertConfig`'s names, and how training starts."""

    num_hidden_layers: PositiveInt = 12
    hidden_size: PositiveInt = 768
    num_attention_heads: PositiveInt | None = None  # None: one for every `head_width` of hidden_size
    head_width: PositiveInt = HEAD_WIDTH  # where it does not divide hidden_size, 64 is taken
    intermediate_size: PositiveInt | None = None  # None: 4 × hidden_size
    max_position_embeddings: PositiveInt = 512
    hidden_act: str = "gelu"
    initializer_range: PositiveFloat = 0.02
    start: Literal["standard", "local"] = "standard"  # see pretraining/local_start.py
    # The saved model keeps it for fine-tuning. None: see `choose_dropout`.
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = 0.1

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_size % (heads := self.architecture()["num_attention_heads"]):
            raise ValueError(f"hidden_size ({self.hidden_size}) must be a multiple of num_attention_heads ({heads})")
        return self

    def architecture(self) -> dict[str, Any]:
        """Return the arguments of `BertConfig`."""
        head_width = HEAD_WIDTH if self.hidden_size % self.head_width else self.head_width
        return self.model_dump(exclude={"start", "dropout", "head_width"}) | {
            "num_attention_heads": self.num_attention_heads or max(1, self.hidden_size // head_width),
            "intermediate_size": self.intermediate_size or 4 * self.hidden_size,
        }


class TeacherSettings(Section):
    """The settings for what is learnt from `--teacher`, and for how much of the run the teacher may take."""

    layer: PositiveInt | None = None  # None: two thirds of the way up
    # This many components of that layer's features are learnt. None means 256, or the student's width if that is more.
    components: PositiveInt | None = None
    # The features' error has this weight, where masked words and the next sentence have 1 each.
    weight: PositiveFloat = 100.0
    share: float = Field(default=0.45, gt=0, le=0.75)  # the teacher's share of a time budget
    passes: PositiveFloat = 5.0  # how often the student sees each row, in a run whose length is in steps
    shuffle: bool = True  # false: the teacher reads from the corpus's start, for a corpus whose best text comes first
    cache_gb: PositiveFloat = 2.0
    int8: bool = True  # whether the teacher runs in int8, on a CPU where that is faster


class PretrainRecipe(TrainingRecipe):
    model: ModelSettings = ModelSettings()
    corpus: CorpusSettings = CorpusSettings()
    objective: ObjectiveSettings = ObjectiveSettings()
    teacher: TeacherSettings | None = None

    # The two paths may move: what they name is checked through the corpus's fingerprint.
    free_on_resume: ClassVar[tuple[str, ...]] = (
        *TrainingRecipe.free_on_resume,
        "corpus.workers",
        "corpus.tokenizer",
        "corpus.add_words",
    )

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        length, positions = self.training.max_length, self.model.max_position_embeddings
        if length > positions:
            raise ValueError(
                f"a length of {length} tokens is beyond the model's {positions} positions; "
                f"pass --max-length {positions} or less"
            )
        if self.teacher and (self.training.phases or self.objective.left_to_right):
            raise ValueError("a teacher goes with neither training.phases nor objective.left_to_right")
        return self

    @property
    def main_length(self) -> int:
        """Return the sequence length of the longest-lasting phase. Held-out figures are taken at it."""
        phases = self.training.phases
        return max(phases, key=lambda phase: phase.share).max_length if phases else self.training.max_length


def load_recipe(source: StrPath, *layers: Overrides) -> PretrainRecipe:
    """Read a recipe by name or path, and lay each set of overrides on it in turn."""
    values = reduce(with_overrides, layers, read_recipe(source, "pretrain"))
    return validate(PretrainRecipe, values, f"The recipe {source}")


def choose_size(asked: PretrainRecipe, *, tokens: int, vocab_size: int, on_cpu: bool) -> str:
    """Return the largest size that the corpus and the run's length can train properly.

    A run with no length is taken to last as long as a user would wait on this kind of device.
    """

    def worthwhile(size: str) -> bool:
        model = load_recipe(size).model
        return _token_budget(asked, model, tokens, vocab_size, on_cpu) >= _TOKENS_PER_PARAMETER * _parameters(model)

    return next(filter(worthwhile, reversed(SIZES)), SIZES[0])


def choose_steps(
    recipe: PretrainRecipe, *, tokens: int, vocab_size: int, on_cpu: bool, continuing: bool = False
) -> int:
    """Return the steps for a recipe with no length: many passes over the corpus, unless that would take too long."""
    budget = _token_budget(recipe, recipe.model, tokens, vocab_size, on_cpu)
    budget = min(budget, useful_passes(recipe, continuing=continuing) * tokens)
    return max(_FEWEST_STEPS, 100 * math.ceil(budget / _tokens_per_step(recipe) / 100))


def useful_passes(recipe: PretrainRecipe, *, continuing: bool) -> int:
    """Return the passes over a corpus after which more gain little. A continued model or a student needs fewer."""
    return _MOST_PASSES_WITH_HELP if continuing or recipe.teacher else _MOST_PASSES


def expected_passes(recipe: PretrainRecipe, *, tokens: int, vocab_size: int, on_cpu: bool) -> float:
    return _wanted_tokens(recipe, recipe.model, tokens, vocab_size, on_cpu) / tokens


def choose_dropout(recipe: PretrainRecipe, *, tokens: int, vocab_size: int, on_cpu: bool) -> float:
    """Return 0.1 if the corpus is repeated often enough to be memorised, and otherwise 0: dropout slows learning."""
    passes = _token_budget(recipe, recipe.model, tokens, vocab_size, on_cpu) / tokens
    return 0.1 if passes > _MOST_PASSES_WITHOUT_DROPOUT else 0.0


def _token_budget(asked: PretrainRecipe, model: ModelSettings, tokens: int, vocab_size: int, on_cpu: bool) -> float:
    return min(_wanted_tokens(asked, model, tokens, vocab_size, on_cpu), _MOST_PASSES * tokens)


def _wanted_tokens(asked: PretrainRecipe, model: ModelSettings, tokens: int, vocab_size: int, on_cpu: bool) -> float:
    training = asked.training
    if training.steps or training.epochs:
        return training.steps * _tokens_per_step(asked) if training.steps else (training.epochs or 0) * tokens
    flops, seconds = (_CPU_FLOPS, _CPU_SECONDS) if on_cpu else (_ACCELERATOR_FLOPS, _ACCELERATOR_SECONDS)
    own = (training.time_budget or training.time_limit or seconds) * (1 - asked.teacher.share if asked.teacher else 1)
    multiplied = _parameters(model) + asked.objective.target_rate * model.hidden_size * vocab_size
    return flops * own / (6 * multiplied)  # 2 operations forward, 4 backward


def _tokens_per_step(recipe: PretrainRecipe) -> float:
    training = recipe.training
    by_phase = sum(each.share * each.max_length * (each.batch_size or training.batch_size) for each in training.phases)
    return by_phase or training.batch_size * training.max_length


def _parameters(model: ModelSettings) -> int:
    """Return the number of parameters in the encoder's matrices."""
    width = model.hidden_size
    return int(model.num_hidden_layers * width * (4 * width + 2 * model.architecture()["intermediate_size"]))
