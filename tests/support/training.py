"""A small synthetic job for the loop: a real BERT, rows of uneven length, and two terms with uneven counts."""

import json

import numpy as np
import torch
from safetensors.torch import load_file

from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.model import BertConfig, BertForPreTraining
from hf_bert_repro.recipe.base import validate
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.record import DataRecord
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.training.loop import Job
from tests.support.models import make_tokenizer

VOCABULARY = 50
TWO_PHASES = [{"share": 0.5, "max_length": 12}, {"share": 0.5, "max_length": 20, "batch_size": 5}]


class Rows:
    """Each row counts upwards from a token of its own, and is masked afresh in each epoch."""

    def __init__(self, size=23, max_length=16, seen=None):
        self.size, self.max_length = size, max_length
        self.seen = [] if seen is None else seen

    def __len__(self):
        return self.size

    def batch(self, rows, epochs, *, fixed_shape):
        self.seen += zip(epochs.tolist(), rows.tolist(), strict=True)
        lengths = 4 + rows * 7 % (self.max_length - 3)
        columns = np.arange(self.max_length if fixed_shape else lengths.max())
        real = columns < lengths[:, None]
        tokens = (5 + (rows[:, None] + columns) % (VOCABULARY - 5)) * real
        masked = real & (columns > 0) & ((columns + rows[:, None] + epochs[:, None]) % 3 == 0)
        positions = np.sort(masked * columns)[:, : -self.max_length // 3 - 2 : -1].copy()
        arrays = {
            "input_ids": np.where(masked, 4, tokens),
            "attention_mask": real,
            "labels": np.where(masked, tokens, -100),
            "masked_positions": positions,
            "next_sentence_label": rows % 2,
            "rows": rows,
        }
        return {name: torch.tensor(a, dtype=torch.long) for name, a in arrays.items()} | {
            "token_count": int(real.sum())
        }


class TwoTerms:
    """`before(number)` is called ahead of each forward pass, and may return a factor for the loss."""

    splittable = True

    def __init__(self, before=None):
        self.before, self.calls = before, 0

    def counts(self, batch):
        return {"mlm": int((batch["labels"] != -100).sum()), "nsp": len(batch["labels"])}

    def losses(self, model, batch):
        self.calls += 1
        factor = self.before(self.calls) if self.before else None
        mlm, nsp = self._row_losses(model, batch)
        return {"mlm": mlm.sum() if factor is None else mlm.sum() * factor, "nsp": nsp.sum()}

    def outputs(self, model, batch):
        return {"row": batch["rows"], "loss": self._row_losses(model, batch)[0]}

    def _row_losses(self, model, batch):
        out = model(batch["input_ids"], attention_mask=batch["attention_mask"], token_count=batch["token_count"])
        entropy = torch.nn.functional.cross_entropy
        mlm = entropy(out.prediction_logits.flatten(0, 1).float(), batch["labels"].flatten(), reduction="none")
        nsp = entropy(out.seq_relationship_logits.float(), batch["next_sentence_label"], reduction="none")
        return mlm.view_as(batch["labels"]).sum(1), nsp


class Hungry(TwoTerms):
    """Above `most` rows, calls `error` late in the backward pass, when some gradients have already been added."""

    def __init__(self, most, error):
        super().__init__()
        self.most, self.error, self.failures = most, error, 0

    def losses(self, model, batch):
        if not self.calls:
            model.bert.embeddings.LayerNorm.weight.register_hook(self._check)
        self._rows = len(batch["labels"])
        return super().losses(model, batch)

    def _check(self, gradient):
        if self._rows > self.most:
            self.failures, self._rows = self.failures + 1, 0  # an abandoned pass frees its memory
            self.error()


def gpu_is_full():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def make_model(dropout=0.0, cls=BertForPreTraining, **config):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    return cls(BertConfig(**{"vocab_size": VOCABULARY, "max_position_embeddings": 32, **sizes, **rates, **config}))


def make_recipe(optimizer=None, card=None, **training):
    budget = {} if {"steps", "epochs", "time_budget"} & training.keys() else {"steps": 12}
    length = {} if "phases" in training else {"max_length": 16}
    values = {
        "training": {"batch_size": 7, "eval_every": 0, **budget, **length, **training},
        "optimizer": {"lr": 3e-3, **(optimizer or {})},
        "card": card or {},
    }
    return validate(TrainingRecipe, values)


def make_job(dropout=0.0, size=23, seen=None, before=None, **changes):
    model, objective = make_model(dropout), TwoTerms(before)

    def evaluate(runtime):
        losses = runtime.collect(model, objective, Rows(5), batch_size=2)["loss"]
        return {"mlm_loss": float(np.mean(losses)), "examples": len(losses)}

    parts = {"model": model, "objective": objective, "evaluate": evaluate, "best_metric": "mlm_loss"}
    return Job(**{**parts, "examples": lambda length: Rows(size, length, seen), **changes})


def train(folder, job=None, finish=False, **settings):
    """Run the loop as a workflow would, and return the weights and the metrics. `job` holds `make_job`'s options."""
    recipe = make_recipe(**settings)
    with open_run(folder, name="test", training=recipe.training) as run:
        options = dict(job or {})
        run.inputs |= options.pop("inputs", {})
        made = make_job(**options)
        if finished := run.earlier_result(recipe):
            return dict(finished.model.network().named_parameters()), run.finish(finished).metrics
        metrics = run.train(made, recipe)
        if finish:
            model, data = LoadedModel(made.model, make_tokenizer(), None), DataRecord(names=["counting"])
            trained = run.result(model, metrics, recipe, task="pretrain", data=data, base_model=None)
            run.finish(trained, command=["pretrain"])
    return {name: value.detach().cpu() for name, value in made.model.named_parameters()}, metrics


def saved_weights(folder):
    return load_file(folder / "model.safetensors")


def assert_identical(weights, expected):
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


def assert_same_weights(folder, expected, tolerance):
    """Compare two models, but for a bias that shifts every logit of one softmax and so affects no prediction.

    Its true gradient is zero, and Adam scales the rounding error that it gets instead up to a visible step.
    """
    weights = [saved_weights(each) for each in (folder, expected)]
    is_choice = json.loads((folder / "config.json").read_text())["architectures"] == ["BertForMultipleChoice"]
    for each in weights:
        each.pop("classifier.bias" if is_choice else "qa_outputs.bias", None)
    torch.testing.assert_close(*weights, rtol=0, atol=tolerance)


def read_log(folder, key="train/loss"):
    """`key` by step."""
    rows = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    return [(row["step"], row[key]) for row in rows if key in row]


def saved_steps(folder):
    return sorted(int(path.name.removeprefix("step-")) for path in (folder / "checkpoints").glob("step-*"))


def at_call(number, action):
    """A `before` hook that acts once."""
    return lambda call: action() if call == number else None


def private(folder):
    """The folder beside a finished run's own, which holds the user's text."""
    return folder.with_name(f"{folder.name}-private")


def as_first_release(folder):
    """Rewrite an unfinished run's manifest as 0.1.0 stored it."""
    manifest = json.loads((path := folder / "checkpoints/bert-repro.json").read_text())
    identity = manifest["inputs"] | ({"sized for": manifest["choices"]["device"]} if manifest["choices"] else {})
    path.write_text(json.dumps({"version": 1, "recipe": manifest["recipe"], "identity": identity, "finished": False}))
