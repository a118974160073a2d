import json
import re
import shlex

import pytest
import yaml
from huggingface_hub import ModelCard
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hf_bert_repro import model
from hf_bert_repro.hub.cards import LISTINGS, render_card, write_card
from hf_bert_repro.record import DataRecord
from tests.support.models import make_model_folder
from tests.support.records import make_record


def card_of(folder, record=None, recipe=None, **config):
    (folder / "config.json").write_text(json.dumps({"architectures": ["BertForPreTraining"], **config}))
    if record:
        record.save(folder)
    if recipe:
        (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return ModelCard(render_card(folder))


def parse(card):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(card.text)


def fence(card, language):
    return next(token.content for token in parse(card) if token.info == language)


def test_a_card_holds_what_the_run_recorded(tmp_path):
    data = DataRecord(names=["nyu-mll/glue"], hub_ids=["nyu-mll/glue"], languages=["en"], counts={"examples": 3668})
    metrics = {"accuracy": 0.75, "f1": 0.8125, "f1/same": 0.5, "examples": 408, "examples_mismatched": 9}
    record = make_record(task="mrpc", base_model="owner/base", base_model_on_hub=True, data=data, metrics=metrics)
    recipe = {"optimizer": {"lr": 0.0003}, "training": {"max_length": 128}, "card": {"license": "mit"}}
    (tmp_path / "curves.png").touch()
    card = card_of(tmp_path, record, recipe, architectures=["BertForSequenceClassification"])
    assert (card.data.base_model, card.data.datasets, card.data.language) == ("owner/base", ["nyu-mll/glue"], ["en"])
    assert (card.data.license, card.data.pipeline_tag) == ("mit", "text-classification")
    results = {(result.dataset_type, result.metric_type, result.metric_value) for result in card.data.eval_results}
    assert results == {("nyu-mll/glue", "accuracy", 0.75), ("nyu-mll/glue", "f1", 0.8125)}
    assert card.data.eval_results[0].dataset_config == "mrpc"
    for fact in ("1,234,567", "3,668", "1,500", "3.0 min", "1 × CPU", "torch 2.13.0", "(curves.png)", "128 tokens"):
        assert fact in card.text
    assert yaml.safe_load(fence(card, "yaml")) == recipe
    assert shlex.split(fence(card, "sh")) == ["bert-repro", *record.command]


@pytest.mark.parametrize("record", [None, make_record(metrics={}, base_model="local-folder")])
def test_nothing_is_made_up(tmp_path, record):
    card = card_of(tmp_path, record)
    assert set(card.data.to_dict()) == {"library_name", "pipeline_tag", "tags"}
    assert not re.search("None|curves|Results|from scratch", card.text)


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("tokenizer", "/data/client/vocabulary", "vocabulary"),
        ("tokenizer", "data/client/vocabulary", "vocabulary"),
        ("tokenizer", "google-bert/bert-base-cased", "google-bert/bert-base-cased"),
        ("add_words", "client/words.txt", "words.txt"),
        ("a_later_key", "C:\\Users\\me\\words.txt", "words.txt"),
        ("a_later_key", "~/client/words.txt", "words.txt"),
        ("text_column", "question / answer", "question / answer"),
        ("label_separator", "/", "/"),
    ],
)
def test_the_recipe_loses_its_paths_and_nothing_else(tmp_path, key, value, shown):
    card = card_of(tmp_path, make_record(), {"corpus": {key: value}})
    assert yaml.safe_load(fence(card, "yaml")) == {"corpus": {key: shown}}


SYNTAX = [*"`|*_[]()<>#!\\$~&:'\" \n\r\u2028\x85\0好a", "\n---\n", "```", "{{ 1 }}", "<b>", "<!--"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=8).map("".join))
@example("x\n---\nlicense: mit")
@example("\n```\n# Title")
@example("![image](x.png) <b>bold</b>")
def test_users_text_cannot_change_the_yaml_or_the_markdown(tmp_path_factory, text):
    def card_with(name):
        metrics = {"f1": 0.5, f"f1/{name}": 0.5}
        record = make_record(base_model=name, data=DataRecord(names=[name]), metrics=metrics, command=["x", name])
        labels = {"architectures": ["BertForTokenClassification"], "id2label": {"0": name, "1": "O"}}
        return card_of(tmp_path_factory.mktemp("card"), record, {"data": {"label": name}}, **labels)

    def shape(card):
        return [(token.type, [child.type for child in token.children or ()]) for token in parse(card)]

    awkward, plain = card_with(text), card_with("plain")
    assert shape(awkward) == shape(plain)
    assert awkward.data.to_dict().keys() == plain.data.to_dict().keys()
    if text.isprintable():
        assert text in [child.content for token in parse(awkward) for child in token.children or ()]
        assert awkward.data.eval_results[0].dataset_name == text


@pytest.mark.parametrize(
    ("architecture", "changes", "config"),
    [
        *((architecture, {}, {}) for architecture in LISTINGS),
        ("BertForSequenceClassification", {}, {"num_labels": 1, "finetuning": {"data": {"pair_column": "b"}}}),
        ("BertForPreTraining", {"data": DataRecord(names=["書"], languages=["zh"])}, {}),
    ],
)
def test_the_usage_snippet_runs(tmp_path, monkeypatch, capsys, architecture, changes, config):
    folder = make_model_folder(tmp_path / "model", getattr(model, architecture), **config)
    make_record(**changes).save(folder)
    write_card(folder)
    monkeypatch.chdir(folder)
    exec(fence(ModelCard.load(folder / "README.md"), "python"), {})
    assert capsys.readouterr().out.strip()


def test_an_edited_card_is_kept_and_an_untouched_one_follows_the_run(tmp_path, capsys):
    card_of(tmp_path, make_record(steps=111))
    write_card(tmp_path)
    make_record(steps=222).save(tmp_path)
    write_card(tmp_path)
    path = tmp_path / "README.md"
    assert "Steps: 222" in path.read_text(encoding="utf-8")
    edited = path.read_text(encoding="utf-8").replace("## Use", "For our tickets.\n\n## Use")
    path.write_text(edited, encoding="utf-8")
    write_card(tmp_path)
    assert path.read_text(encoding="utf-8") == edited
    assert "has been edited" in capsys.readouterr().err
