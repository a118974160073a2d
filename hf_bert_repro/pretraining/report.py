"""Tell the user about a pre-training run: its model, its cost and what it has learnt."""

import shlex

from transformers import PreTrainedModel

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.objectives.masked import MaskedWords
from hf_bert_repro.progress import duration
from hf_bert_repro.runs.result import RunResult

_WORDS_SHOWN = 12


def describe_model(model: PreTrainedModel) -> None:
    config, millions = model.config, model.num_parameters() / 1e6
    notice(f"Model: {config.num_hidden_layers} layers of width {config.hidden_size}, {millions:.1f}M parameters.")


def describe_cost(cost: dict[str, float]) -> None:
    notice(
        f"That would take about {duration(cost['seconds'])} and {cost['peak_memory_bytes'] / 1e9:.1f} GB, for "
        f"{cost['steps']:,} steps, {cost['tokens']:,} tokens and {cost['epochs']:,g} epochs. "
        "Leave out --dry-run to start; the prepared corpus is kept."
    )


def describe_result(
    result: RunResult, model: PreTrainedModel, objective: MaskedWords, store: CorpusStore, *, own_text: bool
) -> None:
    """Show what was learnt, and what to do next."""
    notice("\nOn held-out text:")
    objective.report(result.metrics)
    if words := store.tokenizer.convert_ids_to_tokens(list(store.added_words)):
        shown = ", ".join(map(repr, words[:_WORDS_SHOWN]))
        if len(words) > _WORDS_SHOWN:
            shown += ", …"
        notice(f"\nWords added to the vocabulary ({len(words):,}; tokenizer.json lists them): {shown}")
    folder = shlex.quote(str(result.folder))
    for sentence, word, guesses in objective.samples(model, store) if objective.fills_masks else ():
        notice(f"\n  {sentence}\n    guesses: {', '.join(guesses)}   (the text had: {word})")
    notice("\nNext:")
    if objective.fills_masks:
        notice(f'  bert-repro predict --model {folder} "Fill the [MASK] in this sentence."')
    notice(f"  bert-repro finetune classify --model {folder} --train labelled.csv")
    if not own_text:
        notice("  bert-repro pretrain FOLDER_OF_YOUR_TEXT")
