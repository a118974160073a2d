"""The real huggingface_hub client against a loopback server."""

import json
import shutil

import pytest
import torch
import transformers
import yaml
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

import hf_bert_repro
from hf_bert_repro import UserError, publish
from hf_bert_repro.hub.cards import LISTINGS, write_card
from hf_bert_repro.hub.publishing import check_credentials
from hf_bert_repro.model import BertForPreTraining
from tests.support.hub_server import TOKEN, Refusal, Repository, local_hub
from tests.support.models import make_model_folder
from tests.support.records import make_record

IDS = torch.tensor([[2, 5, 6, 3]])


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path / "home") as server:
        yield server


@pytest.fixture
def run(tmp_path):
    """A finished run, with everything in it that must stay at home."""
    folder = make_model_folder(tmp_path / "run")
    make_record().save(folder)
    recipe = {"corpus": {"tokenizer": str(tmp_path / "vocabulary"), "add_words": "../lists/words.txt"}}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    (folder / "metrics.json").write_text("{}")
    (folder / "curves.png").write_bytes(b"\x89PNG")
    edit_json(folder / "config.json", _name_or_path=str(folder))
    edit_json(folder / "tokenizer_config.json", name_or_path=str(folder), tokenizer_file=f"{folder}/tokenizer.json")
    write_card(folder)
    for name in ("checkpoints/9/model.safetensors", "corpus/a.bin", "training_args.bin", "predictions.jsonl", "my.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private text")
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_loads_both_ways(repo_id, folder):
    expected = BertForPreTraining.from_pretrained(folder).bert(IDS)[0]
    for remote, origin in ((True, "transformers_modules."), (False, "transformers.models.bert.")):
        model = transformers.AutoModel.from_pretrained(repo_id, trust_remote_code=remote)
        assert type(model).__module__.startswith(origin)
        torch.testing.assert_close(model(IDS)[0], expected)


def test_one_commit_of_public_files_that_loads_from_the_hub(cli, hub, run, tmp_path):
    before = snapshot(run)
    code, out, err = cli("publish", run, "user/name", "--license", "MIT")
    assert code == 0, err
    repository = hub.repositories["user/name"]
    assert (repository.commits, repository.private) == (1, True)
    assert {"create", "preupload", "batch", "upload", "commit"} <= set(hub.steps)
    result = json.loads(out)
    assert (result["files"], result["commit"]) == (sorted(repository.files), repository.sha)
    assert {name for name in repository.files if not name.endswith(".py")} - {"vocab.txt"} == {
        *("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"),
        *("README.md", "recipe.yaml", "run.json", "metrics.json", "curves.png"),
    }
    for name, content in repository.files.items():
        for secret in (str(tmp_path), "../lists", TOKEN, "private text"):
            assert secret.encode() not in content, name
    card = ModelCard.load("user/name")
    assert card.data.license == "mit"
    assert 'model_id = "user/name"' in card.text
    assert "predictions.jsonl" in err
    assert snapshot(run) == before
    assert_loads_both_ways("user/name", run)


def test_publishing_again_removes_weights_that_would_be_loaded_in_place_of_the_new(hub, run, tmp_path):
    publish(run, "name", private=True)
    hub.repositories["user/name"].files["NOTES.md"] = b"the owner's"
    sharded = make_model_folder(tmp_path / "sharded", num_hidden_layers=1)
    model = BertForPreTraining.from_pretrained(sharded)
    (sharded / "model.safetensors").unlink()
    model.save_pretrained(sharded, max_shard_size="4KB")
    publish(sharded, "user/name")
    repository = hub.repositories["user/name"]
    assert repository.private
    assert {"model.safetensors", "run.json", "NOTES.md"} & set(repository.files) == {"NOTES.md"}
    assert_loads_both_ways("user/name", sharded)


@pytest.mark.parametrize(
    ("was_private", "flags", "is_private", "said"),
    [
        (None, ["--public"], False, ""),
        (True, ["--public"], True, "is private, and it stays so"),
        (False, [], False, "anyone can download"),
    ],
)
def test_only_a_new_repository_takes_its_visibility_from_the_flags(cli, hub, run, was_private, flags, is_private, said):
    if was_private is not None:
        hub.repositories["user/name"] = Repository(private=was_private)
    code, _, err = cli("publish", run, "user/name", *flags)
    assert code == 0, err
    assert (hub.repositories["user/name"].commits, hub.repositories["user/name"].private) == (1, is_private)
    assert said in err


def test_private_and_public_together_are_refused(hub, run):
    with pytest.raises(UserError, match="contradict"):
        publish(run, "user/name", private=True, public=True)
    assert not hub.steps


def test_private_never_goes_into_a_public_repository(hub, run):
    hub.repositories["user/name"] = Repository()
    with pytest.raises(UserError, match="exists and is public"):
        publish(run, "user/name", private=True)
    assert not hub.objects
    assert not hub.repositories["user/name"].files


def test_a_folder_saved_again_by_stock_gets_its_code_back_and_foreign_code_is_not_run(hub, run, tmp_path):
    again = tmp_path / "again"
    transformers.AutoModelForPreTraining.from_pretrained(run).save_pretrained(again)
    transformers.AutoTokenizer.from_pretrained(run).save_pretrained(again)
    edit_json(again / "config.json", auto_map={"AutoModelForPreTraining": "other.Model"})
    for name in ["other.py", *(path.name for path in run.glob("*.py"))]:
        (again / name).write_text("raise SystemExit('code from the folder ran')")
    publish(again, "user/name")
    assert "no record of how it was trained" in ModelCard.load("user/name").text
    assert_loads_both_ways("user/name", run)


def test_push_to_hub_on_the_model(run):
    BertForPreTraining.from_pretrained(run).push_to_hub("user/name")
    assert_loads_both_ways("user/name", run)


@pytest.mark.parametrize("architecture", LISTINGS)
def test_a_dry_run_checks_every_head_with_no_token_and_no_request(hub, monkeypatch, tmp_path, architecture):
    monkeypatch.delenv("HF_TOKEN")
    result = publish(
        make_model_folder(tmp_path / "model", getattr(hf_bert_repro, architecture)), "user/name", dry_run=True
    )
    assert {"model.safetensors", "README.md"} < set(result["files"])
    assert (result["url"], hub.steps) == (None, [])


def change_weights(folder, change):
    weights = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


BIAS = "bert.encoder.layer.0.output.dense.bias"
DAMAGE = {
    "no model.safetensors": lambda run: (run / "model.safetensors").rename(run / "pytorch_model.bin"),
    "cannot be read": lambda run: (run / "model.safetensors").write_bytes(b"cut off"),
    "lacks the weights": lambda run: change_weights(run, lambda weights: weights.pop(BIAS)),
    "not finite": lambda run: change_weights(run, lambda weights: weights[BIAS].fill_(torch.nan)),
    "has no tokenizer": lambda run: [path.unlink() for path in [*run.glob("tokenizer.json"), *run.glob("vocab.txt")]],
    "config.json": lambda run: (run / "config.json").write_text("{"),
    "README.md, line 2 holds an access token": lambda run: (run / "README.md").write_text(f"Mine\nhf_{'x' * 34}\n"),
    "README.md, line 1 holds a local path": lambda run: (run / "README.md").write_text(f"See {run}/log.jsonl"),
    "README.md is not UTF-8": lambda run: (run / "README.md").write_text("é", encoding="utf-16"),
    "header of": lambda run: (run / "README.md").write_text("---\ntags: [\n---\n"),
    "There is no folder": shutil.rmtree,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_folder_that_is_unfit_creates_no_repository(cli, hub, run, message):
    DAMAGE[message](run)
    code, _, err = cli("publish", run, "user/name")
    assert code == 2
    assert message in err
    assert not hub.repositories


@pytest.mark.parametrize(
    ("step", "fault", "exit_code", "message"),
    [
        ("create", Refusal(403, "Not your namespace"), 2, "refused the token (403 Not your namespace)"),
        ("commit", Refusal(403, "Read only"), 2, "refused the token (403 Read only)"),
        ("preupload", Refusal(429, "Slow down"), 1, "rate limit was reached. Wait a few minutes"),
        ("upload", Refusal(429, "Slow down", Retry_After=30), 1, "rate limit was reached. Wait 30 seconds"),
        ("upload", ConnectionError(), 1, "connection to the Hub failed"),
        ("commit", ConnectionError(), 1, "connection to the Hub failed"),
        ("commit", Refusal(500, "Broken"), 1, "answered 500 Broken"),
    ],
)
def test_a_failed_upload_is_explained_and_can_be_repeated(cli, hub, run, step, fault, exit_code, message):
    before = snapshot(run)
    hub.faults[step] = fault
    code, out, err = cli("publish", run, "user/name", "--private")
    assert (code, out) == (exit_code, "")
    assert message in err
    assert f"`bert-repro publish {run} user/name --private`" in err
    assert TOKEN not in err
    assert snapshot(run) == before
    assert not any(repository.files for repository in hub.repositories.values())
    hub.faults.clear()
    assert cli("publish", run, "user/name", "--private")[0] == 0
    assert hub.repositories["user/name"].files["model.safetensors"] == (run / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("token", "message"), [("", "needs a Hugging Face token"), ("expired", "refused the token")])
def test_a_missing_or_wrong_token(monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(UserError, match=f"{message}.*hf auth login"):
        check_credentials("user/name")


def scoped(name, *permissions):
    return {"role": "fineGrained", "fineGrained": {"scoped": [{"entity": {"name": name}, "permissions": permissions}]}}


@pytest.mark.parametrize(
    ("token", "repo_id", "allowed"),
    [
        ({"role": "write"}, "User/name", True),
        ({"role": "write"}, "team/name", True),
        ({"role": "write"}, "library/name", False),
        ({"role": "write"}, "stranger/name", False),
        ({"role": "read"}, "user/name", False),
        (scoped("lab", "repo.write"), "lab/name", True),
        (scoped("lab/name", "repo.write"), "lab/name", True),
        (scoped("lab", "repo.write"), "user/name", False),
        (scoped("user", "repo.content.read"), "user/name", False),
    ],
)
def test_write_access_is_checked_without_creating_anything(hub, token, repo_id, allowed):
    teams = [{"name": "team", "roleInOrg": "write"}, {"name": "library", "roleInOrg": "read"}]
    hub.account.update(auth={"accessToken": token}, orgs=teams)
    if allowed:
        assert check_credentials(repo_id) == repo_id
    else:
        with pytest.raises(UserError, match="may not write"):
            check_credentials(repo_id)
    assert hub.steps == ["whoami"]


@pytest.mark.parametrize("repo_id", ["a/b/c", "my model", "", 'a/b"'])
def test_a_bad_name(run, repo_id):
    with pytest.raises(UserError, match="not a repository name"):
        publish(run, repo_id, dry_run=True)
