"""transformers.Trainer with our models, data sets and collators. Plain SGD, because Adam hides a gradient's scale."""

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode
from transformers import Trainer, TrainingArguments

import hf_bert_repro
from hf_bert_repro import PretrainingCollator, PretrainingDataset, TaskData

MAIN = ["pretrain", *(pytest.param(task, marks=pytest.mark.slow) for task in ("mrpc", "squad"))]
TASKS = {
    "mrpc": ("BertForSequenceClassification", {"data": "glue/MRPC"}),
    "squad": ("BertForQuestionAnswering", {"data": "squad"}),
    "regress": ("BertForSequenceClassification", {"train": "scores.csv", "validation": "scores.csv"}),
    "ner": ("BertForTokenClassification", {"train": "ner.conll", "validation": "ner.conll"}),
    "swag": ("BertForMultipleChoice", {"train": "choices.jsonl", "validation": "choices.jsonl"}),
}


@pytest.fixture
def make_trainer(files, tmp_path):
    def make(task, *, library=hf_bert_repro, dropout=0.0, **changes):
        if task in TASKS:
            name, paths = TASKS[task]
            data = TaskData(task, files / "runs/bert", **{key: files / path for key, path in paths.items()})
            parts, config = (data.collator, data.train, data.validation), data.model_config
            extras = {"compute_metrics": data.compute_metrics}
        else:
            options = {"max_length": 48, "overrides": {"objective.next_sentence": task == "pretrain"}}
            sets = [PretrainingDataset(files / "prepared-for-bert", held_out=held, **options) for held in (False, True)]
            name = "BertForPreTraining" if task == "pretrain" else "BertForMaskedLM"
            parts, config, extras = (PretrainingCollator(), *sets), {}, {"callbacks": [sets[0].callback()]}
        torch.manual_seed(0)
        model = getattr(hf_bert_repro, name).from_pretrained(
            files / "runs/bert", hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout, **config
        )
        if library is transformers:
            model.save_pretrained(tmp_path / "start")
            model = getattr(transformers, name).from_pretrained(tmp_path / "start")
        settings = {"max_steps": 3, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "save_strategy": "no"}
        quiet = {"use_cpu": True, "disable_tqdm": True, "report_to": "none"}
        return Trainer(model, TrainingArguments(tmp_path / "out", **(settings | quiet | changes)), *parts, **extras)

    return make


def trained(trainer, **options):
    """The mean training loss, and how each weight changed."""
    before = {name: weight.clone() for name, weight in trainer.model.state_dict().items()}
    loss = trainer.train(**options).training_loss
    changes = {name: weight - before[name] for name, weight in trainer.model.state_dict().items()}
    assert max(change.abs().max() for change in changes.values()) > 1e-3
    return loss, changes


@pytest.mark.parametrize("task", ["masked-lm", *TASKS])
def test_accumulation_changes_neither_the_loss_nor_the_weights(make_trainer, task):
    accumulated = make_trainer(task, max_steps=2, per_device_train_batch_size=2, gradient_accumulation_steps=4)
    torch.testing.assert_close(trained(accumulated), trained(make_trainer(task, max_steps=2)), atol=1e-5, rtol=1e-4)


def test_accumulation_only_reweighs_the_next_sentence_loss(make_trainer):
    accumulated = make_trainer("pretrain", max_steps=1, per_device_train_batch_size=2, gradient_accumulation_steps=4)
    (loss, changes), (expected_loss, expected) = trained(accumulated), trained(make_trainer("pretrain", max_steps=1))
    assert loss == pytest.approx(expected_loss, rel=0.02)
    for name in ("cls.predictions.bias", "cls.predictions.transform.dense.weight"):
        torch.testing.assert_close(changes[name], expected[name])


@pytest.mark.parametrize("task", ["pretrain", "mrpc", "ner"])
def test_training_and_evaluation_equal_stocks(make_trainer, task):
    ours, stock = make_trainer(task), make_trainer(task, library=transformers)
    torch.testing.assert_close(trained(ours), trained(stock), atol=1e-5, rtol=1e-4)
    scores, expected = (
        {key: value for key, value in each.evaluate().items() if not key.endswith(("runtime", "second"))}
        for each in (ours, stock)
    )
    assert "eval_loss" in scores
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("task", MAIN)
def test_gradient_checkpointing_recomputes_and_changes_nothing(make_trainer, task):
    results, calls = [], []
    for enabled in (False, True):
        trainer = make_trainer(task, dropout=0.1, gradient_checkpointing=enabled)
        query = trainer.model.bert.encoder.layer[0].attention.self.query
        query.register_forward_pre_hook(lambda *_, enabled=enabled: calls.append(enabled))
        results.append(trained(trainer))
    assert calls.count(True) == 2 * calls.count(False) > 0
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("task", MAIN)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(make_trainer, tmp_path, task):
    settings = {"dropout": 0.1, "max_steps": 5, "optim": "adamw_torch", "learning_rate": 1e-3}
    _, expected = trained(make_trainer(task, save_strategy="steps", save_steps=3, **settings))
    trainer, passes = make_trainer(task, **settings), []
    trainer.model.register_forward_pre_hook(lambda *_: passes.append(1))
    _, resumed = trained(trainer, resume_from_checkpoint=str(tmp_path / "out/checkpoint-3"))
    assert len(passes) == 5 - 3
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)


@pytest.mark.parametrize("task", MAIN)
def test_the_best_model_is_loaded_at_the_end(make_trainer, task):
    class Spoil(transformers.TrainerCallback):
        """Makes sure that the last checkpoint is not the best."""

        def on_step_end(self, args, state, control, model, **_):
            if state.global_step == args.max_steps:
                for weight in model.parameters():
                    weight.data.mul_(4)

    steps = {"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 1}
    trainer = make_trainer(task, load_best_model_at_end=True, **steps)
    trainer.add_callback(Spoil())
    trainer.train()
    losses = [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]
    assert trainer.evaluate()["eval_loss"] == min(losses) < losses[-1]


@pytest.mark.parametrize("task", MAIN)
def test_trainer_gets_the_fast_path(make_trainer, task):
    def work(library):
        with FlopCounterMode(display=False) as counter:
            make_trainer(task, library=library, max_steps=1).train()
        return counter.get_total_flops()

    assert 0 < work(hf_bert_repro) < 0.75 * work(transformers)
