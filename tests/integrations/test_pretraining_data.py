import pytest
import torch
from transformers import BertForPreTraining as StockForPreTraining
from transformers import Trainer, TrainingArguments

from hf_bert_repro import BertConfig, BertForPreTraining, PretrainingCollator, PretrainingDataset, UserError
from tests.support.corpora import make_store, prose


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("corpus"), prose(14), vocab_size=300).path


def make_trainer(corpus, output, cls=BertForPreTraining, **arguments):
    """A trainer, and the list that collects the batches it shows to its model."""
    train = PretrainingDataset(corpus, max_length=32)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model, seen = cls(BertConfig(vocab_size=len(train.tokenizer), **sizes)), []
    model.register_forward_pre_hook(lambda _, args, batch: seen.append(batch), with_kwargs=True)
    defaults = {"num_train_epochs": 3, "per_device_train_batch_size": 16, "save_strategy": "no", "disable_tqdm": True}
    trainer = Trainer(
        model,
        TrainingArguments(output, use_cpu=True, report_to=[], **defaults | arguments),
        train_dataset=train,
        eval_dataset=PretrainingDataset(corpus, max_length=32, held_out=True),
        data_collator=PretrainingCollator(fixed_shape=True),
        callbacks=[train.callback()],
    )
    return trainer, seen


def rows(batches):
    return [tuple(row.tolist()) for batch in batches for row in torch.cat([batch["input_ids"], batch["labels"]], dim=1)]


@pytest.mark.parametrize("workers", [{}, {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}])
def test_trainer_sees_new_masks_each_epoch(corpus, tmp_path, workers, capsys):
    trainer, seen = make_trainer(corpus, tmp_path, **workers)
    trainer.train()
    assert len(set(rows(seen))) == 3 * len(trainer.train_dataset)
    assert "masked_positions" in seen[0]
    assert "Warning" not in capsys.readouterr().err


def test_a_resume_in_the_second_epoch_sees_the_same_batches(corpus, tmp_path):
    arguments = {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 8}
    step = len(PretrainingDataset(corpus, max_length=32)) // 16 + 3
    whole, seen = make_trainer(corpus, tmp_path, save_strategy="steps", save_steps=step, **arguments)
    whole.train()
    resumed, seen_again = make_trainer(corpus, tmp_path, **arguments)
    resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
    assert len(whole.train_dataset) < len(rows(seen_again)) < 2 * len(whole.train_dataset)
    assert rows(seen_again) == rows(seen)[-len(rows(seen_again)) :]
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("cls", [BertForPreTraining, StockForPreTraining])
def test_evaluation_is_fixed(corpus, tmp_path, cls):
    trainer, _ = make_trainer(corpus, tmp_path, cls)
    first = trainer.evaluate()["eval_loss"]
    trainer.eval_dataset.set_epoch(4)
    assert trainer.evaluate()["eval_loss"] == first > 0


def test_a_plain_data_loader_is_warned_until_the_epoch_is_set(corpus, capsys):
    data = PretrainingDataset(corpus, max_length=32, overrides={"objective.next_sentence": False})
    first = next(iter(torch.utils.data.DataLoader(data, batch_size=4, collate_fn=PretrainingCollator())))
    assert "masks will repeat" in capsys.readouterr().err
    data.set_epoch(0)
    assert rows([PretrainingCollator()(list(data)[:4])]) == rows([first])
    assert not capsys.readouterr().err
    assert "next_sentence_label" not in first


def test_mistakes_are_named(corpus, tmp_path):
    with pytest.raises(UserError, match=r"did you mean objective\.whole_word"):
        PretrainingDataset(corpus, overrides={"objective.whole_words": True})
    with pytest.raises(UserError, match="not a prepared corpus"):
        PretrainingDataset(tmp_path)
    with pytest.raises(TypeError, match="PretrainingDataset"):
        PretrainingCollator()([{"input_ids": [1]}])
