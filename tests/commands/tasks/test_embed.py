import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import xlsxwriter
from numpy.testing import assert_allclose
from pyarrow import parquet

from hf_bert_repro import UserError, embed, export
from hf_bert_repro.embedding.encoder import open_text_encoder
from hf_bert_repro.inference.running import Inference
from tests.support.documents import SCAN, printed, write_pdf
from tests.support.encoders import make_encoder
from tests.support.models import save_encoder
from tests.support.tasks import read_jsonl

TEXT = "Ada xyz went"  # ada, x ##y ##z, went


@pytest.fixture(scope="module")
def states(base):
    """Stock's hidden states for TEXT, as [layers, pieces, width]."""
    inputs = transformers.AutoTokenizer.from_pretrained(base)(TEXT, return_tensors="pt")
    with torch.no_grad():
        return torch.cat(
            transformers.BertModel.from_pretrained(base)(**inputs, output_hidden_states=True).hidden_states
        ).numpy()


def test_poolings_equal_stock_in_any_batch(base, states):
    texts = ["the day was long " * 10, TEXT, ""]
    assert_allclose(embed(base, texts)[1], states[-1].mean(axis=0), atol=1e-5)
    assert_allclose(embed(base, texts, pooling="cls")[1], states[-1, 0], atol=1e-5)
    pieces, words = (embed(base, texts, pooling=pooling) for pooling in ("piece", "word"))
    assert_allclose(pieces[1]["vectors"], states[-1, 1:-1], atol=1e-5)
    assert_allclose(words[1]["vectors"], states[-1, [1, 2, 5]], atol=1e-5)
    assert pieces[1]["tokens"] == ["ada", "x", "##y", "##z", "went"]
    assert (words[1]["tokens"], words[1]["offsets"]) == (TEXT.split(), [[0, 3], [4, 7], [8, 12]])
    assert words[2]["vectors"].shape == (0, 32)


def test_layers_are_combined(base, states):
    first, last = states[:, 0]
    expected = {"concat": np.concatenate([last, first]), "sum": first + last, "mean": (first + last) / 2}
    for combine, vector in expected.items():
        assert_allclose(embed(base, TEXT, layers=[-1, 0], combine=combine, pooling="cls")[0], vector, atol=1e-5)


def test_an_array_of_texts_a_lone_mapping_and_a_lone_layer(base, states):
    for texts in (np.array([TEXT, "the"]), {"text": TEXT}):
        assert_allclose(embed(base, texts, layers=0, pooling="cls")[0], states[0, 0], atol=1e-5)


def test_a_long_text_has_a_vector_for_every_word(base):
    [found] = embed(base, "the day " * 200 + "oslo", pooling="word")
    assert (found["vectors"].shape, found["tokens"][-1]) == ((401, 32), "oslo")
    assert np.abs(found["vectors"]).sum(axis=1).min() > 0


@pytest.mark.parametrize("pooling", ["mean", "word"])
def test_every_format_holds_the_same_vectors(base, cases, tmp_path, cli, pooling):
    source = cases / "iob1.conll"
    expected, name = embed(base, input=source, pooling=pooling), "vector"
    if pooling == "word":
        assert expected[1]["tokens"] == ["#rain", "in", "Oslo"]
        expected, name = np.concatenate([each["vectors"] for each in expected]), "vectors"
    for suffix in ("npy", "parquet", "jsonl"):
        out = cli(
            "embed", "--model", base, "--input", source, "--output", tmp_path / f"a.{suffix}", "--pooling", pooling
        )[1]
        assert json.loads(out).items() >= {"examples": 2, "vectors": len(expected), "width": 32}.items()
    assert_allclose(np.load(tmp_path / "a.npy"), expected)
    for rows in (
        parquet.read_table(tmp_path / "a.parquet").to_pylist(),
        read_jsonl((tmp_path / "a.jsonl").read_text()),
    ):
        assert_allclose(np.vstack([row[name] for row in rows]), expected, atol=1e-6)
    if pooling == "word":
        assert np.load(tmp_path / "a.offsets.npy").tolist() == [0, 5, 8]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--layers", "2"], "from 0 (the embeddings) to 1"),
        (["--layers", "last"], "--layers takes numbers"),
        (["--pooling", "max"], "mean, cls, word, piece"),
        (["--output", "a.csv"], ".npy, .parquet, .jsonl"),
        (["--output", "in.jsonl"], "is the input"),
        ([], "line 2: the text is missing"),
    ],
)
def test_a_mistake_leaves_the_output_as_it_was(base, tmp_path, cli, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    embed(base, "earlier work", output="old.npy")
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{"text": null}\n')
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, err = cli("embed", "--model", base, "--input", "in.jsonl", "--output", "old.npy", *flags)
    assert (code, message in err) == (2, True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_folder_that_states_its_pooling_gives_sentence_transformers_vectors(base, states, tmp_path, cli, monkeypatch):
    from sentence_transformers import models

    texts = [TEXT, "the day was long " * 10, ""]
    prompted = {"prompts": {"query": "who went "}, "default_prompt_name": "query"}
    for number, (pooling, later, options) in enumerate(
        [
            ("cls", [], {}),
            ("mean", [models.Normalize()], {}),
            ("max", [models.Dense(32, 5), models.Normalize()], {}),
            ("weightedmean", [], prompted),
            ("lasttoken", [models.Dense(32, 9, bias=False, activation_function=torch.nn.GELU())], {"truncate_dim": 4}),
            ("mean_sqrt_len_tokens", [], prompted),
        ]
    ):
        encoder = save_encoder(tmp_path / str(number), base, pooling, *later, **options)
        export(tmp_path / str(number), output=tmp_path / f"{number}-onnx")
        for folder in (str(number), f"{number}-onnx"):
            assert_allclose(embed(tmp_path / folder, texts), encoder.encode(texts), atol=1e-5, err_msg=folder)
        monkeypatch.chdir(tmp_path / f"{number}-onnx")
        shown = []
        exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1], {"print": shown.extend})
        assert_allclose(shown[0], encoder.encode(["Your text goes here."]), atol=1e-5, err_msg=pooling)

    (tmp_path / "in.txt").write_text("\n".join(texts[:2]))
    command = ("embed", "--model", tmp_path / "0", "--input", tmp_path / "in.txt", "--output", tmp_path / "a.npy")
    assert "only up to 12 tokens, as in sentence-transformers: 1." in cli(*command)[2]
    assert_allclose(np.load(tmp_path / "a.npy")[0], states[-1, 0], atol=1e-5)
    cli(*command, "--pooling", "mean")
    assert_allclose(np.load(tmp_path / "a.npy")[0], states[-1].mean(axis=0), atol=1e-5)

    older = {"word_embedding_dimension": 32, "pooling_mode_max_tokens": True, "pooling_mode_cls_token": True}
    (tmp_path / "0/1_Pooling/config.json").write_text(json.dumps(older))
    assert_allclose(embed(tmp_path / "0", TEXT)[0], [*states[-1, 0], *states[-1].max(axis=0)], atol=1e-5)
    modules = tmp_path / "0/modules.json"
    modules.write_text(json.dumps([*json.loads(modules.read_text()), {"type": "theirs.Step", "path": "2_Step"}]))
    code, _, message = cli(*command)
    assert (code, "theirs.Step" in message, "--pooling mean" in message) == (2, True, True)
    code, _, message = cli("export", tmp_path / "0", "--output", tmp_path / "partial")
    assert (code, "leaves out these modules" in message, "Pooling, Step" in message) == (0, True, True)
    with pytest.raises(UserError, match="left out these modules of its source: Pooling, Step"):
        embed(tmp_path / "partial", TEXT)
    assert_allclose(embed(tmp_path / "partial", TEXT, pooling="cls")[0], states[-1, 0], atol=1e-5)


def test_a_folders_documents_keep_their_names_and_texts(base, tmp_path, cli):
    texts = {"a.txt": "the day\n\nwas long\n", "more/b.rst": "# oslo\n", "rows.csv:7": "ada went home and ate"}
    (tmp_path / "in/more").mkdir(parents=True)
    files = {name: texts[name] for name in ("a.txt", "more/b.rst")} | {".hidden": "no", "empty.txt": ""}
    for name, text in (files | {"rows.csv": f"id,text\n7,{texts['rows.csv:7']}\n"}).items():
        (tmp_path / "in" / name).write_text(text)
    command = ("embed", "--model", base, "--input", tmp_path / "in", "--output")
    for suffix in ("npy", "parquet", "jsonl"):
        assert "empty.txt is empty" in cli(*command, tmp_path / f"a.{suffix}")[2]
    assert_allclose(np.load(tmp_path / "a.npy"), embed(base, texts.values()), atol=1e-5)
    lines = [read_jsonl((tmp_path / name).read_text()) for name in ("a.rows.jsonl", "a.jsonl")]
    for rows in (*lines, parquet.read_table(tmp_path / "a.parquet").to_pylist()):
        assert [(row["id"], row["text"]) for row in rows] == list(texts.items())
    assert "would be read as a document" in cli(*command, tmp_path / "in/a.jsonl")[2]


def test_a_very_long_text_goes_through_the_model_in_parts_and_loses_nothing(base, monkeypatch):
    text = "the day was long, and 北京 went home " * 30
    [whole] = embed(base, text, pooling="word")
    monkeypatch.setattr("hf_bert_repro.embedding.pooling._LONGEST_PART", 100)
    monkeypatch.setattr("hf_bert_repro.embedding.running._CHUNK_VALUES", 256 * 200)
    [found, _] = embed(base, [text, "oslo"], pooling="word")
    assert [found[name] for name in ("text", "tokens", "offsets")] == [text, whole["tokens"], whole["offsets"]]
    assert found["vectors"].shape == whole["vectors"].shape
    parts = ["the day " * 11 + "went oslo", " good" * 5]  # of 26 and 7 pieces, with [CLS] and [SEP]
    assert_allclose(embed(base, "".join(parts))[0], np.average(embed(base, parts), 0, [26, 7]), atol=1e-5)


def test_a_stopped_embed_resumes_and_never_leaves_files_that_do_not_belong_together(base, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.embedding.running._CHUNK_VALUES", 256)  # a text a chunk
    texts, output, embedded = ["ada went", "the day", "oslo", "good day"], tmp_path / "a.npy", []
    expected = embed(base, texts)
    embed(base, ["older work"], output=output, pooling="word")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def stopping():
        yield from texts
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed(base, stopping(), output=output)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before

    run = Inference.run
    monkeypatch.setattr(Inference, "run", lambda self, chunk: embedded.append(chunk[0].text) or run(self, chunk))
    replace = Path.replace

    def stop_at_the_last_rename(path, target):
        if target == output:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop_at_the_last_rename)
        with pytest.raises(KeyboardInterrupt):
            embed(base, [*texts[:1], "changed", *texts[2:]], output=output)
    assert embedded == ["changed", "good day"]
    assert not output.exists()

    assert embed(base, texts, output=output)["examples"] == 4
    assert len(embedded) == 2
    assert_allclose(np.load(output), expected, atol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"a.npy", "a.rows.jsonl"}


@pytest.mark.parametrize(("name", "pooling"), [("a.npy", "mean"), ("a.rows.jsonl", "mean"), ("a.offsets.npy", "word")])
def test_a_file_that_embed_did_not_write_is_refused(base, tmp_path, name, pooling):
    (tmp_path / name).write_text("the user's")
    with pytest.raises(UserError, match=f"{name} already exists"):
        embed(base, TEXT, output=tmp_path / "a.npy", pooling=pooling)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "the user's"}


def test_a_neighbour_whose_name_is_not_needed_stays(base, tmp_path):
    (tmp_path / "a.offsets.npy").write_text("the user's")
    embed(base, TEXT, output=tmp_path / "a.npy")
    assert (tmp_path / "a.offsets.npy").read_text() == "the user's"


def test_damaged_chunks_are_made_again(base, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hf_bert_repro.embedding.running._CHUNK_VALUES", 256)  # a text a chunk
    damages = [
        lambda content: b"",
        lambda content: content[:20],
        lambda content: content[:-60],
        lambda content: bytes(len(content)),
        lambda content: content[:-50] + bytes([content[-50] ^ 64]) + content[-49:],  # in a vector
        lambda content: content.replace(b"day", b"dog"),
        lambda content: content,
    ]
    texts = [f"the day {number}" for number in range(len(damages) + 1)]

    def stopping():
        yield from texts
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed(base, stopping(), output=tmp_path / "a.npy")
    for path, damage in zip(sorted(tmp_path.glob(".a.npy.resume/chunks/*/*")), damages, strict=True):
        path.write_bytes(damage(path.read_bytes()))
    embed(base, texts, output=tmp_path / "a.npy")
    assert capsys.readouterr().err.count("is damaged") == len(damages) - 1
    assert_allclose(np.load(tmp_path / "a.npy"), embed(base, texts), atol=1e-6)
    assert [row["text"] for row in read_jsonl((tmp_path / "a.rows.jsonl").read_text())] == texts


def test_a_named_sheet_and_several_text_columns(base, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        for name, row in {"Old": ["oslo", "the day"], "New": ["ada", "went home"]}.items():
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["subject", "body"])
            sheet.write_row(1, 0, row)
    found = embed(base, input=tmp_path / "in.xlsx", sheet="New", text_column=["subject", "body"])
    assert_allclose(found, embed(base, "ada went home"), atol=1e-6)


def test_a_web_page_or_markdown_file_is_one_text_without_its_markup(base, tmp_path):
    (tmp_path / "a.html").write_text("<script>go()</script>\n<p>ada <b>went</b>\n<p>home")
    (tmp_path / "b.md").write_text("# ada *went*\n\nhome\n")
    expected = embed(base, "ada went home")
    assert_allclose(embed(base, input=tmp_path), np.vstack([expected] * 2), atol=1e-6)
    for name in ("a.html", "b.md"):
        assert_allclose(embed(base, input=tmp_path / name), expected, atol=1e-6)


def test_each_passage_has_its_file_its_offsets_and_its_page(base, tmp_path, cli):
    (folder := tmp_path / "in").mkdir()
    report = write_pdf(folder / "a.pdf", printed("Ada went home."), printed("The day was long."))
    write_pdf(folder / "b.pdf", SCAN)
    (rows := folder / "c.jsonl").write_text('{"_id": "7", "title": "oslo", "text": " good day"}\n')
    expected = [
        {"id": str(report), "text": "Ada went home.", "file": str(report), "start": 0, "end": 14, "page": 1},
        {"id": str(report), "text": "The day was long.", "file": str(report), "start": 15, "end": 32, "page": 2},
        {"id": "7", "text": "good day", "file": str(rows), "start": 1, "end": 9, "page": None},
    ]
    vectors = embed(base, ["Ada went home.", "The day was long.", "oslo good day"])
    command = ("embed", "--model", base, "--input", folder, "--passages", "--max-length", 9, "--output")
    for suffix in ("npy", "parquet"):
        assert "b.pdf has no readable text" in cli(*command, tmp_path / f"a.{suffix}")[2]
    assert read_jsonl((tmp_path / "a.rows.jsonl").read_text()) == expected
    assert_allclose(np.load(tmp_path / "a.npy"), vectors, atol=1e-5)
    in_memory = embed(base, input=f"{folder}/*", passages=True, max_length=9)
    for found in (parquet.read_table(tmp_path / "a.parquet").to_pylist(), in_memory):
        assert_allclose([row.pop("vector") for row in found], vectors, atol=1e-5)
        assert found == expected
    assert [(row["id"], row["start"]) for row in embed(base, ["", " oslo"], passages=True)] == [("1", 1)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_queries_and_documents_get_their_prompts_from_an_encoder_and_its_export(base, tmp_path):
    texts, prompts = ["ada went", "oslo"], {"query": "who ", "document": "the day "}
    stock = save_encoder(tmp_path / "model", base, "mean", prompts=prompts)  # its pooling leaves the prompt out
    encoder = open_text_encoder(tmp_path / "model")
    assert_allclose(encoder.encode_queries(texts), stock.encode_query(texts), atol=1e-5)
    assert_allclose(encoder.encode_documents(texts), stock.encode_document(texts), atol=1e-5)

    stock = save_encoder(e5 := tmp_path / "e5-small-v2", base, "mean")  # it states no prompts, as E5 does not
    export(e5, output=tmp_path / "onnx")
    for folder in (e5, tmp_path / "onnx"):
        assert open_text_encoder(folder).prompts == {"query": "query: ", "document": "passage: "}
        assert_allclose(embed(folder, texts, prompt="query"), stock.encode(texts, prompt="query: "), atol=1e-5)
        assert_allclose(embed(folder, texts), stock.encode(texts), atol=1e-5)
    assert_allclose(
        open_text_encoder(folder).encode_documents(texts), stock.encode(texts, prompt="passage: "), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["mpnet", "xlm-roberta"])
def test_an_encoder_of_another_architecture_gives_stocks_mean(tmp_path, kind):
    folder = make_encoder(tmp_path, kind, words=TEXT.split())
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state.mean(dim=1)
    assert_allclose(open_text_encoder(folder).encode_queries([TEXT, "a b c d e f g h"])[:1], expected, atol=1e-5)
