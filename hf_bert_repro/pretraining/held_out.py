"""Score masked-LM and next-sentence prediction on a corpus's held-out documents, as `evaluate pretrain` does."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from hf_bert_repro.checkpoint.loading import load_model, saved_class
from hf_bert_repro.corpus.store import CorpusStore, is_store
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, model_folder
from hf_bert_repro.model import BertForMaskedLM, BertForPreTraining
from hf_bert_repro.objectives.pretraining import find_objective, required_by
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.corpus import corpus_overrides
from hf_bert_repro.recipe.pretrain import PretrainRecipe, load_recipe
from hf_bert_repro.recipe.training import Precision, flag_overrides
from hf_bert_repro.record import RunRecord


def held_out_evaluation(
    model: PreTrainedModel, store: CorpusStore, recipe: PretrainRecipe
) -> Callable[[Runtime], dict[str, float]]:
    objective, length = find_objective(recipe.objective), recipe.main_length
    examples, rows = objective.held_out(store, length), max(1, objective.scored_at_once // length)
    return lambda runtime: objective.score(runtime.collect(model, objective, examples, batch_size=rows), store)


def evaluate_pretraining(
    model: StrPath, corpus: Sequence[Data], allow_pickle: bool, precision: Precision, **flags: Any
) -> dict[str, float]:
    """Score `model` on the documents that pre-training on `corpus` holds out."""
    paired = saved_class(model, allow_pickle=allow_pickle) is BertForPreTraining
    network = load_model(model, BertForPreTraining if paired else BertForMaskedLM, allow_pickle=allow_pickle)
    changes = flag_overrides(**flags) | corpus_overrides(**flags)
    changes |= {"corpus.tokenizer": os.fspath(model), "teacher": None}
    changes |= dict.fromkeys(("corpus.add_words", "corpus.vocab_size", "corpus.keep_pieces"))
    changes |= required_by(network.config)
    recipe = _recipe_of(model, corpus, network.config, changes | ({} if paired else {"objective.next_sentence": False}))

    runtime = Runtime(precision=precision)

    def score(folder: Path) -> dict[str, float]:
        """Score on a store in `folder`. Returning unmaps the store's files, which Windows cannot delete before."""
        made = runtime.on_main(lambda: ensure_store(corpus, recipe.corpus, folder).path)
        # Another machine does not see the main one's temporary folder, and prepares the same corpus in its own.
        store = CorpusStore(made) if is_store(made) else ensure_store(corpus, recipe.corpus, folder)
        store.show()
        return held_out_evaluation(runtime.place(network), store, recipe)(runtime)

    with TemporaryDirectory(prefix="bert-repro-", ignore_cleanup_errors=True) as scratch:
        return score(Path(scratch, "corpus"))


def _recipe_of(model: StrPath, corpus: Sequence[Data], config: PreTrainedConfig, changes: Overrides) -> PretrainRecipe:
    """Return the model's own recipe if it has one, and otherwise the `continue` recipe.

    Reading the corpus as training did keeps the same documents held out.
    """
    folder = model_folder(model, weights=False)
    record = RunRecord.load(folder)
    if record is None or record.task != "pretrain" or not (folder / "recipe.yaml").is_file():
        positions = config.max_position_embeddings
        fitted = {"model.max_position_embeddings": positions, "training.max_length": min(128, positions)}
        return load_recipe("continue", fitted, changes)
    own_corpus = all(data_name(source) in record.command for source in corpus)
    return load_recipe(folder / "recipe.yaml", {} if own_corpus else {"corpus": {}}, changes)
