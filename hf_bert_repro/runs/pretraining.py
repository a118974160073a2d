"""What `pretrain` chooses for a user who left it open, and what it tells them."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.locate import StrPath
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.progress import duration
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.pretrain import PretrainRecipe, choose_dropout, choose_size, choose_steps, load_recipe
from hf_bert_repro.runs.starting_model import inherited_settings
from hf_bert_repro.runs.training import RunResult


@dataclass
class RecipeRequest:
    """The user's recipe and settings, which the corpus and the device complete."""

    recipe: StrPath | None
    given: Overrides
    from_model: StrPath | None
    own_text: bool
    has_vocabulary: bool

    def __post_init__(self) -> None:
        recipe = self.recipe
        self._chooses = not recipe or (str(recipe).startswith("+") and not Path(recipe).is_file())
        default = "continue" if self.from_model else "tiny" if self.own_text else "first-run"
        self._name = f"{default if self._chooses else ''}{recipe or ''}"
        self._implied = inherited_settings(self.from_model, self._name, self.given) if self.from_model else {}
        if self.has_vocabulary:  # the recipe's are for a vocabulary yet to train
            self._implied |= {"corpus.vocab_size": None, "corpus.cased": None}
        self.draft = load_recipe(self._name, self._implied, self.given)  # enough to prepare the corpus, at any size

    def complete(self, store: CorpusStore, *, on_cpu: bool) -> PretrainRecipe:
        facts: dict[str, Any] = {"tokens": store.training_tokens, "vocab_size": len(store.tokenizer), "on_cpu": on_cpu}
        name, settings, chosen = self._name, self.draft, {}
        if self.own_text and self._chooses and self.from_model is None:
            name = f"{choose_size(settings, **facts)}{self.recipe or ''}"
            settings = load_recipe(name, self._implied, self.given)
            notice(f"Chose the {name} recipe, to suit this corpus and device. --recipe chooses another.")
        if not (settings.training.steps or settings.training.epochs or settings.training.time_budget):
            chosen["training.steps"] = choose_steps(settings, **facts, continuing=self.from_model is not None)
            settings = load_recipe(name, self._implied, self.given, chosen)
            notice(f"Chose {settings.training.steps:,} steps. --steps, --epochs or --time-budget sets another length.")
        if settings.model.dropout is None:
            dropout = choose_dropout(settings, **facts)
            settings = load_recipe(name, self._implied, self.given, chosen, {"model.dropout": dropout})
            if dropout:
                notice(f"Chose a dropout of {dropout} for so many passes. --set model.dropout=0 turns it off.")
        return settings


def describe_model(model: Any) -> None:
    config, millions = model.config, model.num_parameters() / 1e6
    notice(f"Model: {config.num_hidden_layers} layers of width {config.hidden_size}, {millions:.1f}M parameters.")


def describe_cost(cost: dict[str, float]) -> None:
    notice(
        f"That would take about {duration(cost['seconds'])} and {cost['peak_memory_bytes'] / 1e9:.1f} GB, for "
        f"{cost['steps']:,} steps, {cost['tokens']:,} tokens and {cost['epochs']:,g} epochs. "
        "Leave out --dry-run to start; the prepared corpus is kept."
    )


def describe_result(
    result: RunResult, model: Any, objective: MaskedWords, store: CorpusStore, *, own_text: bool
) -> None:
    """Show what was learnt, and what to do next."""
    notice("\nOn held-out text:")
    objective.report(result.metrics)
    folder = shlex.quote(str(result.folder))
    for sentence, word, guesses in objective.samples(model, store) if objective.fills_masks else ():
        notice(f"\n  {sentence}\n    guesses: {', '.join(guesses)}   (the text had: {word})")
    notice("\nNext:")
    if objective.fills_masks:
        notice(f'  bert-repro predict --model {folder} "Fill the [MASK] in this sentence."')
    notice(f"  bert-repro finetune classify --model {folder} --train labelled.csv")
    if not own_text:
        notice("  bert-repro pretrain FOLDER_OF_YOUR_TEXT")
