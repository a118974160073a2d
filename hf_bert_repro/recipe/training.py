"""Define the `training`, `optimizer` and `card` sections, which pre-training and fine-tuning recipes share."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.base import ONE_OR_MANY, Overrides, Recipe, Section

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

Precision = Literal["auto", "fp32", "tf32", "bf16", "fp16"]
_Beta = Annotated[float, Field(ge=0, lt=1)]
_Length = Annotated[int, Field(ge=4)]
_License = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.+-]+$")]  # a Hub identifier, such as mit
_Language = Annotated[str, StringConstraints(pattern=r"^([a-z]{2,3}|multilingual)$")]  # an ISO 639 code
_NORWEGIAN = BeforeValidator(lambda code: "no" if code is False else code)  # YAML reads Norwegian's code as false

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"[\d.]+", text := value.strip().lower()):
        return value
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{value!r} is not a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))


def _share_or_steps(value: Any, expected: str = "a share of the run or a number of steps") -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (0 <= number < 1 or (number >= 1 and number.is_integer())):
        raise ValueError(f"expected {expected}, but got {value!r}")
    return number


def _interval(value: Any) -> Any:
    return value if value == "epoch" else _share_or_steps(value, "a share of the run, a number of steps or `epoch`")


Seconds = Annotated[PositiveFloat, BeforeValidator(_seconds)]  # also takes "10m" or "1h30m"


class Phase(Section):
    """A part of the run with its own sequence length. The paper spends 90% of its steps at 128 (section A.2)."""

    share: float = Field(gt=0, le=1)  # the phase's share of the steps, the epochs or the time
    max_length: _Length
    batch_size: PositiveInt | None = None  # None: training.batch_size


class TrainingSettings(Section):
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    time_budget: Seconds | None = None
    time_limit: Seconds | None = None  # if steps or epochs would take longer, the schedule is shortened to fit
    batch_size: PositiveInt = 32  # over all processes
    micro_batch_size: PositiveInt | None = None  # the examples in one process's forward pass; None: as many as fit
    group_by_length: bool = False  # whether a batch has a task's rows of similar lengths, which saves padding
    max_length: _Length = 128  # with phases, the longest of them
    phases: tuple[Phase, ...] = ()
    seed: int = Field(default=0, ge=0, lt=2**32)
    save_every: PositiveInt | None = None  # steps; None: by the clock
    keep_checkpoints: PositiveInt = 2
    # A share of the run, or steps if 1 or more; 0: only at the end.
    eval_every: Annotated[float | Literal["epoch"], BeforeValidator(_interval)] = 0.2
    log_every: PositiveInt = 10
    keep_best: bool = False  # end with the weights of the best evaluation instead of the last
    precision: Precision = "auto"
    compile: bool | Literal["auto"] = "auto"  # auto: on an NVIDIA GPU, if Triton can run
    report_to: Annotated[tuple[Literal["wandb", "tensorboard"], ...], ONE_OR_MANY] = ()

    @property
    def lengths(self) -> list[int]:
        """Return the `max_length` of each phase, in order."""
        return [phase.max_length for phase in self.phases] or [self.max_length]

    @model_validator(mode="before")
    @classmethod
    def _length_follows_phases(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or values.get("max_length") is not None:
            return values
        values = {key: value for key, value in values.items() if key != "max_length"}
        try:
            return {**values, "max_length": max(Phase.model_validate(each).max_length for each in values["phases"])}
        except (KeyError, TypeError, ValueError):  # no phases, or ones that their own field will report
            return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(budget is not None for budget in (self.steps, self.epochs, self.time_budget)) > 1:
            raise ValueError("give only one of steps, epochs and time_budget")
        if self.phases and not math.isclose(total := sum(phase.share for phase in self.phases), 1, abs_tol=1e-6):
            raise ValueError(f"the phases' shares add up to {total:g}, not 1")
        if self.max_length != max(self.lengths):
            raise ValueError(
                f"max_length is {self.max_length} but the longest phase has {max(self.lengths)}; "
                "set `max_length: null` to use the phases, or `phases: []` to use one length"
            )
        return self


class OptimizerSettings(Section):
    name: Literal["adamw", "lamb", "muon"] = "adamw"
    lr: PositiveFloat = 1e-4
    betas: tuple[_Beta, _Beta] = (0.9, 0.999)
    eps: PositiveFloat = 1e-6
    bias_correction: bool = True  # Google's code has none, and large models then often collapse in fine-tuning
    weight_decay: float = Field(default=0.01, ge=0)  # biases and LayerNorm are exempt
    train_embeddings: bool = True  # the token embeddings, which in a multilingual model are most of a step's cost
    # The pooler and the next-sentence head learn at this share of `lr`.
    pooler_share: float = Field(default=1.0, gt=0, le=1)
    warmup: Annotated[float, BeforeValidator(_share_or_steps)] = 0.1  # a share of the run, or steps if 1 or more
    decay: Literal["linear", "cosine", "constant"] = "linear"
    clip: float = Field(default=1.0, ge=0)  # the gradient's largest norm; 0: no clipping

    @model_validator(mode="after")
    def _check_correction(self) -> Self:
        if not self.bias_correction and self.name != "adamw":
            raise ValueError("bias_correction: false goes with name: adamw")
        return self


class CardSettings(Section):
    """The facts for a model card that a run cannot find out by itself. They have no effect on training."""

    license: _License | None = None
    language: Annotated[tuple[Annotated[_Language, _NORWEGIAN], ...], ONE_OR_MANY] = ()


class TrainingRecipe(Recipe):
    training: TrainingSettings = TrainingSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    card: CardSettings = CardSettings()

    # These keys and sections say how a run is carried out and described, not what it learns.
    free_on_resume: ClassVar[tuple[str, ...]] = (
        "card",
        "training.compile",
        "training.keep_checkpoints",
        "training.log_every",
        "training.micro_batch_size",
        "training.precision",
        "training.report_to",
        "training.save_every",
    )


def flag_overrides(*, overrides: Overrides | None = None, lr: float | None = None, **arguments: Any) -> dict[str, Any]:
    """Lay those of a command's arguments that name a training setting over `overrides`. None means not given."""
    arguments |= {name: arguments.get(name) or None for name in ("report_to", "keep_best")}  # these can only be added
    flags = {f"training.{name}": arguments.get(name) for name in TrainingSettings.model_fields} | {"optimizer.lr": lr}
    return {**(overrides or {}), **{key: value for key, value in flags.items() if value is not None}}


def check_length(max_length: int, config: PreTrainedConfig) -> None:
    if max_length > config.max_position_embeddings:
        raise UserError(
            f"A length of {max_length} tokens is beyond the model's {config.max_position_embeddings} positions. "
            f"Pass --max-length {config.max_position_embeddings} or less."
        )
