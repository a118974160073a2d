import json
import re
import shlex
from itertools import pairwise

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


def tables(card):
    found, tokens = [], parse(card)
    for token, following in pairwise(tokens):
        if token.type == "table_open":
            found.append([])
        elif token.type == "tr_open":
            found[-1].append([])
        elif token.type in ("th_open", "td_open"):
            found[-1][-1].append(following.content)
    return found


def test_scores_are_a_table_in_words(tmp_path):
    metrics = {"f1": 0.8125, "accuracy": 0.5, "examples": 90, "interval/f1/low": 0.7, "interval/f1/high": 0.9}
    metrics |= {"cross_fitted/f1": 0.79, "all/f1": 0.83, "all/examples": 100, "shared/examples": 10, "train/f1": 1.0}
    metrics |= {"baseline/tfidf/f1": 0.6, "baseline/trivial/f1": 0.0, "recall/a|b": 0.25, "examples/a|b": 4, "new": 3}
    card = card_of(tmp_path, make_record(task="classify", metrics=metrics))
    [table] = tables(card)
    assert {title: cells for title, *cells in zip(*table, strict=True)} == {
        "": ["F1", "Accuracy"],
        "This model": ["81.2", "50.0"],
        "95% interval": ["70.0 to 90.0", ""],
        "Cross-fitted": ["79.0", ""],
        "With the rows left out": ["83.0", ""],
        "On training rows": ["100.0", ""],
        "TF-IDF baseline": ["60.0", ""],
        "Trivial baseline": ["0.0", ""],
    }
    for fact in ("On 90 validation examples", "Another 10 are left out", "`a|b`: recall 25.0, examples 4", "`new`: 3"):
        assert fact in card.text
    assert not re.search("interval/|baseline/|shared/|cut the run short", card.text)


@pytest.mark.parametrize(
    ("metrics", "rows", "words"),
    [
        ({"f1": 38.8, "exact_match": 27.0}, [["F1", "38.8"], ["Exact match", "27.0"]], "validation examples"),
        ({"mse": 0.5, "examples": 6, "shared/examples": 6}, [["Mean squared error", "0.5"]], "trained on 6 of them"),
        ({"agreement": 0.9, "agreement/accuracy": 0.9}, [["Accuracy", "90.0"]], "against the teacher's labels"),
    ],
)
def test_scores_keep_their_units_and_their_caveats(tmp_path, metrics, rows, words):
    card = card_of(tmp_path, make_record(task="any", metrics=metrics))
    assert tables(card) == [[["", "This model"], *rows]]
    assert words in card.text


def test_adapt_s_card_shows_its_stages_and_a_cut_and_asks_for_no_recipe(tmp_path):
    metrics = {"accuracy": 0.75, "examples": 8}
    for stage, score in {"teacher": 1.0, "direct": 0.5, "distilled": 0.75}.items():
        values = {"accuracy": score, "parameters": 5000, "examples_per_second": 1200.4}
        metrics |= {f"stage/{stage}/{key}": value for key, value in values.items()}
    record = make_record(task="classify", metrics=metrics, command=["adapt", "classify"], planned_steps=4321)
    card = card_of(tmp_path, record, {"training": {"seed": 0}})
    assert tables(card)[1] == [
        ["Stage", "Accuracy", "Parameters", "Examples a second"],
        ["Teacher", "100.0", "5,000", "1,200"],
        ["Student, on the labels alone", "50.0", "5,000", "1,200"],
        ["Student, distilled", "75.0", "5,000", "1,200"],
    ]
    assert re.search("cut the run short.*4,321 steps", card.text)
    assert "recipe.yaml" not in card.text
    for plan, is_cut in {'{"teacher":{"steps":[[3,20]]}}': True, '{"distilled":{"rows":100}}': False}.items():
        assert ("time limit" in card_of(tmp_path, make_record(command=["adapt", "--plan", plan])).text) == is_cut
    assert "put `recipe.yaml`" in card_of(tmp_path, make_record()).text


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
