import datasets
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from hf_bert_repro import UserError, inspect
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.sources import SPLITS, find_sources
from tests.support.tasks import rows_of


def found(task, folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    sources = find_sources(TASKS[task], folder, SPLITS, file_is="train")
    return {split: " ".join(path.name for path in paths) for split, paths in sources.items()}


@pytest.mark.parametrize(
    ("task", "expected", "extras"),
    [
        ("mrpc", {"train": "train.tsv", "validation": "dev.tsv"}, ["dev_ids.tsv", "msr_paraphrase_train.txt"]),
        ("mnli", {"validation": "dev_matched.tsv", "validation_mismatched": "dev_mismatched.tsv"}, ["README.txt"]),
        ("swag", {"train": "train.csv", "validation": "val.csv"}, ["train_full.csv", "val_full.csv"]),
        ("ner", {"train": "eng.train", "validation": "eng.testa", "test": "eng.testb"}, []),
        ("ner", {"train": "wnut17train.conll", "validation": "emerging.dev.conll"}, ["train.py"]),
        ("squad", {"train": "train-v1.1.json", "validation": "dev-v1.1.json"}, ["dev-v2.0.json", "train-v2.0.json"]),
        ("squad_v2", {"validation": "dev-v2.0.json"}, ["dev-v1.1.json"]),
        ("classify", {"train": "train-00000-of-00002.parquet train-00001-of-00002.parquet"}, []),
        ("classify", {"train": "Reviews_TRAIN.csv"}, ["~$Reviews_TRAIN.csv", "constraints.csv"]),
    ],
)
def test_official_folders(tmp_path, task, expected, extras):
    assert found(task, tmp_path, *" ".join(expected.values()).split(), *extras) == expected


def test_the_top_of_glue_leads_to_the_task(tmp_path):
    assert found("sst2", tmp_path, "SST-2/dev.tsv", "CoLA/train.tsv") == {"validation": "dev.tsv"}


def test_files_and_splits_that_are_passed_over_are_named(tmp_path, capsys, monkeypatch):
    assert found("classify", tmp_path, "train.csv", "train_more.csv") == {"train": "train.csv"}
    monkeypatch.setattr(datasets, "get_dataset_split_names", lambda *_: ["train_r1", "train_r2"])
    find_sources(TASKS["classify"], "someone/rounds", SPLITS, file_is="train")
    notices = capsys.readouterr().err
    assert "Not read: train_more.csv" in notices
    assert "is train_r1. Not read: train_r2" in notices


def test_two_candidates_are_not_guessed_between(tmp_path):
    with pytest.raises(UserError, match=r"several train files: new_train\.csv, old_train\.csv"):
        found("classify", tmp_path, "old_train.csv", "new_train.csv")


@pytest.mark.parametrize("name", ["data/train.csv", "missing", "./a/b", ""])
def test_a_mistyped_path_is_not_sought_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(datasets, "get_dataset_split_names")
    with pytest.raises(UserError, match="There is no file or folder"):
        rows_of("classify", name)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serve Parquet files from a local folder in place of a Hub data set, and record what was asked for."""
    asked = []

    def redirect(function):
        def call(hub_id, config=None):
            asked.append((hub_id, config))
            return function(str(tmp_path), cache_dir=str(tmp_path / ".cache"))

        return call

    load = datasets.load_dataset_builder
    monkeypatch.setattr(datasets, "load_dataset_builder", redirect(load))
    names = redirect(lambda *path, **options: list(load(*path, **options).config.data_files))
    monkeypatch.setattr(datasets, "get_dataset_split_names", names)

    def publish(features, **splits):
        for split, rows in splits.items():
            path = tmp_path / "data" / f"{split}-00000-of-00001.parquet"
            Dataset.from_list(rows, Features(features)).to_parquet(path)
        return asked

    return publish


TEXT = Value("string")


def test_glue_from_the_hub(hub):
    label = ClassLabel(names=["entailment", "neutral", "contradiction"])
    row = {"premise": "a", "hypothesis": "b", "label": 2, "idx": 0}
    features = {"premise": TEXT, "hypothesis": TEXT, "label": label, "idx": Value("int32")}
    asked = hub(
        features, train=[row], validation_matched=[row], validation_mismatched=[row], test_matched=[row | {"label": -1}]
    )
    summaries = {each["split"]: each.get("labels") for each in inspect("mnli", "nyu-mll/glue")}
    one = {"contradiction": 1}
    assert summaries == {"train": one, "validation": one, "validation_mismatched": one, "test": None}
    assert set(asked) == {("nyu-mll/glue", "mnli")}


def test_squad_from_the_hub(hub):
    answers = {"text": List(TEXT), "answer_start": List(Value("int32"))}
    row = {"id": "a", "title": "t", "context": "in Oslo", "question": "?"}
    rows = [
        row | {"answers": {"text": ["Oslo"], "answer_start": [3]}},
        row | {"id": "b", "answers": {"text": [], "answer_start": []}},
    ]
    asked = hub({**dict.fromkeys(row, TEXT), "answers": answers}, validation=rows)
    sources = find_sources(TASKS["squad_v2"], None, SPLITS, file_is="train")
    assert (list(sources), asked) == (["validation"], [("rajpurkar/squad_v2", None)])
    read = rows_of("squad_v2", "rajpurkar/squad_v2::validation")
    assert [row["answers"] for row in read] == [[{"text": "Oslo", "answer_start": 3}], []]


def test_swag_from_the_hub(hub):
    row = {"video-id": "v", "fold-ind": "1", "startphrase": "A. He", "sent1": "A.", "sent2": "He", "gold-source": "gen"}
    row |= {f"ending{i}": f"e{i}" for i in range(4)}
    hub({**dict.fromkeys(row, TEXT), "label": ClassLabel(names=list("0123"))}, train=[row | {"label": 3}])
    assert rows_of("swag", "allenai/swag") == [{"text": "A.", "choices": [f"He e{i}" for i in range(4)], "label": 3}]


def test_numbered_tags_take_their_names(hub, tmp_path):
    features = {"tokens": List(TEXT), "ner_tags": List(ClassLabel(names=["O", "B-PER"]))}
    asked = hub(features, train=[{"tokens": ["Ada", "left"], "ner_tags": [1, 0]}])
    assert rows_of("ner", "someone/names:en")[0]["tags"] == rows_of("ner", tmp_path)[0]["tags"] == ["B-PER", "O"]
    assert asked[0] == ("someone/names", "en")
