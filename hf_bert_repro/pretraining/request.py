"""Choose the pre-training settings that the user left open: the size, the number of steps and the dropout."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_bert_repro.checkpoint.loading import load_config
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.pretraining.starting_model import inherited_settings
from hf_bert_repro.recipe.base import Overrides, flatten, read_recipe, recipe_names
from hf_bert_repro.recipe.pretrain import (
    PretrainRecipe,
    choose_dropout,
    choose_size,
    choose_steps,
    expected_passes,
    load_recipe,
    useful_passes,
)
from hf_bert_repro.tokenization.vocabulary import BERT_VOCAB_SIZE

_NARROW = 256  # up to this width, a continued model takes the `continue-narrow` recipe


@dataclass
class RecipeRequest:
    """The user's recipe and settings, which the corpus and the device complete."""

    recipe: StrPath | None
    given: Overrides
    from_model: StrPath | None
    own_text: bool
    has_vocabulary: bool
    taught: bool = False

    def __post_init__(self) -> None:
        recipe = self.recipe
        self._chooses = not recipe or (str(recipe).startswith("+") and not Path(recipe).is_file())
        default = "tiny" if self.own_text or self.taught else "first-run"
        if self.from_model:
            default = "continue-narrow" if load_config(self.from_model).hidden_size <= _NARROW else "continue"
        self._name = self._recipe_name(f"{default if self._chooses else ''}{recipe or ''}")
        self._implied = inherited_settings(self.from_model, self._name, self.given) if self.from_model else {}
        if self.has_vocabulary or self.taught:  # the recipe's are for a vocabulary yet to train
            self._implied |= {"corpus.vocab_size": None, "corpus.cased": None}
        if self.taught:
            self._add_teacher()
        self.draft = load_recipe(self._name, self._implied, self.given)  # enough to prepare the corpus, at any size
        if self.draft.teacher and not self.taught:
            raise UserError("These settings are for learning from a teacher. Name one with --teacher.")

    def complete(self, store: CorpusStore, *, on_cpu: bool, widest: int = 0) -> PretrainRecipe:
        """Return the final recipe for this corpus and device.

        `widest` is the teacher's width, if there is a teacher.
        """
        facts: dict[str, Any] = {"tokens": store.training_tokens, "vocab_size": len(store.tokenizer), "on_cpu": on_cpu}
        name, settings, chosen, continuing = self._name, self.draft, {}, self.from_model is not None
        if self.own_text and self._chooses and not continuing:
            size = choose_size(settings, **facts)
            if self.taught and size != "tiny":
                size = "mini" if load_recipe(self._recipe_name("mini")).model.hidden_size <= widest else "tiny"
            name = self._recipe_name(f"{size}{self.recipe or ''}")
            settings = load_recipe(name, self._implied, self.given)
            notice(f"Chose the {name} recipe, to suit this corpus and device. --recipe chooses another.")
        if not (settings.training.steps or settings.training.epochs or settings.training.time_budget):
            chosen["training.steps"] = choose_steps(settings, **facts, continuing=continuing)
            settings = load_recipe(name, self._implied, self.given, chosen)
            notice(f"Chose {settings.training.steps:,} steps. --steps, --epochs or --time-budget sets another length.")
        elif (passes := expected_passes(settings, **facts)) > 1.5 * (
            most := useful_passes(settings, continuing=continuing)
        ):
            warn(
                f"This run would repeat the corpus about {passes:,.0f} times, and more than {most} gains little. "
                f"Add text, or make the run {passes / most:,.1f} times shorter."
            )
        if settings.model.dropout is None:
            dropout = choose_dropout(settings, **facts)
            settings = load_recipe(name, self._implied, self.given, chosen, {"model.dropout": dropout})
            if dropout:
                notice(f"Chose a dropout of {dropout} for so many passes. --set model.dropout=0 turns it off.")
        return settings

    def _recipe_name(self, name: str) -> str:
        """Return the name of the size's `-taught` recipe if there is a teacher and one is shipped, or else `name`.

        Such a recipe is shipped where another shape learns better from a teacher.
        """
        size, plus, changes = name.partition("+")
        return f"{size}-taught{plus}{changes}" if self.taught and f"{size}-taught" in recipe_names("pretrain") else name

    def _add_teacher(self) -> None:
        """Add the settings that learning from a teacher needs.

        --vocab-size then counts the teacher's pieces to keep.
        """
        written, self.given = read_recipe(self._name, "pretrain"), dict(self.given)
        self.has_vocabulary |= bool(flatten(written).get("corpus.tokenizer"))
        self._implied |= {"teacher": written.get("teacher") or {}}
        if flatten(written).get("training.phases"):
            self._implied |= {"training.max_length": written["training"]["phases"][0]["max_length"]}
        if not self.has_vocabulary:
            kept = self.given.pop("corpus.vocab_size", None) or flatten(written).get("corpus.keep_pieces")
            self._implied |= {"corpus.keep_pieces": kept or BERT_VOCAB_SIZE}
        elif not flatten(written).get("corpus.tokenizer"):
            self._implied |= {"corpus.keep_pieces": None}
