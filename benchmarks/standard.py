"""The standard recipe: stock BERT, stock's initialisation, dropout 0.1 and fused AdamW.

It runs in this package's loop and on its batches, so that data, clock and held-out scores are the same for both sides.
"""

from pathlib import Path
from typing import Any

import torch
import transformers

from hf_bert_repro import BertConfig, BertForPreTraining, RunResult
from hf_bert_repro.batch import Batch
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.pretraining.held_out import held_out_evaluation
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.pretrain import load_recipe
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.training.loop import Job

HINTS = ("masked_positions", "token_count")  # which only our classes take


def standard_settings(size: str, rate: float) -> dict[str, Any]:
    """Changes to the `paper-base` recipe: another size, and the batch, betas and warm-up that suit a short run."""
    shape = load_recipe(size, {"model.head_width": 64}).model.architecture()
    return {f"model.{key}": value for key, value in shape.items()} | {
        "training.batch_size": 32,
        "training.log_every": 20,
        "optimizer.lr": rate,
        "optimizer.betas": [0.9, 0.98],
        "optimizer.warmup": 0.1,
    }


class _StockLoss:
    splittable = True

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"loss": 1}

    def losses(self, model: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        return {"loss": model(**{name: value for name, value in batch.items() if name not in HINTS}).loss}


def pretrain_standard(prepared: Path, output: Path, overrides: Overrides) -> RunResult:
    recipe, store = load_recipe("paper-base", overrides), CorpusStore(prepared)
    shape = {"vocab_size": len(store.token_counts), **recipe.model.architecture()}
    with open_run(output, name="standard", training=recipe.training) as run:
        model = transformers.BertForPreTraining(transformers.BertConfig(**shape, attn_implementation="sdpa"))
        scorer = BertForPreTraining(BertConfig(**shape))  # equal outputs, and it takes less of the baseline's time
        score = held_out_evaluation(scorer, store, recipe)

        def evaluate(runtime: Runtime) -> dict[str, float]:
            scorer.load_state_dict(model.state_dict())
            return score(runtime)

        def examples(length: int) -> Any:
            return PretrainingExamples(store, recipe.objective, max_length=length, seed=recipe.training.seed)

        run.inputs["corpus"] = store.fingerprint
        if finished := run.earlier_result(recipe):
            return run.finish(finished)
        metrics = run.train(Job(model, _StockLoss(), examples, evaluate), recipe)
        trained, data = LoadedModel(model, store.tokenizer, None), store.data_record()
        return run.finish(run.result(trained, metrics, recipe, task="pretrain", data=data, base_model=None))
