import errno
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import psutil
import pytest
from transformers import AutoTokenizer

from hf_bert_repro import UserError, prepare
from hf_bert_repro.corpus.store import WORK_FOLDER, CorpusStore
from hf_bert_repro.corpus.workers import worker_pool
from hf_bert_repro.errors import RunFailed, RunInterrupted
from hf_bert_repro.io import disk
from hf_bert_repro.pretraining import corpus_build as _corpus_build
from hf_bert_repro.pretraining.inspection import inspect_corpus
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.recipe.corpus import CorpusSettings
from tests.support.corpora import prose, save_tokenizer, stored_documents, write_corpus

ONE_WORKER = {"corpus.workers": 1}


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def text(tmp_path):
    return write_corpus(tmp_path / "text.txt", prose())


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("hf_bert_repro.corpus.shards.SHARD_BYTES", 5000)


def fail_on_call(monkeypatch, name, number, error):
    """Have the `number`th call of a build step raise, and return the list of calls."""
    original, calls = getattr(_corpus_build, name), []

    def step(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == number:
            raise error
        return original(*arguments, **keywords)

    monkeypatch.setattr(_corpus_build, name, step)
    return calls


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_whose_name_is_not_utf8(text, tmp_path):
    text = text.rename(tmp_path / os.fsdecode(b"caf\xe9.txt"))
    prepare(text, output=tmp_path / "out", vocab_size=300)
    assert CorpusStore(tmp_path / "out").manifest.names == ["caf\ufffd.txt"]


def test_the_summary_and_the_notices_describe_the_corpus(text, tmp_path, capsys):
    summary = prepare(text, output=tmp_path / "out", vocab_size=300)
    assert (
        summary.items() >= {"documents": 40, "layouts": {"sentence-lines": 1}, "vocab_size": 300, "unk_rate": 0}.items()
    )
    printed, errors = capsys.readouterr()
    assert not printed
    assert "40 documents" in errors
    assert f"{summary['tokens']:,} tokens" in errors
    assert list(inspect_corpus([tmp_path / "out"], rows=False)) == [summary]


def test_inspect_shows_how_the_text_is_read(text):
    assert [row["sentences"] for row in inspect_corpus([text], rows=True)] == prose()
    (summary,) = inspect_corpus([text], rows=False, layout="file")
    assert summary.items() >= {"documents": 1, "layouts": {"file": 1}, "sentences": sum(map(len, prose()))}.items()


def test_the_bytes_do_not_depend_on_the_workers(text, tmp_path, small_shards):
    for workers in (1, 2):
        prepare(
            text,
            output=tmp_path / str(workers),
            vocab_size=300,
            add_words="auto",
            overrides={"corpus.workers": workers},
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_it_resumes_from_the_state_at_every_rename(text, tmp_path, small_shards, monkeypatch):
    """Each copy is the folder as a kill at that moment would leave it."""
    output, copies = tmp_path / "out", []
    move = disk._rename

    def copy_then_move(source, target):
        copies.append(shutil.copytree(output, tmp_path / f"before-{len(copies)}"))
        move(source, target)
        if target.name == "bert-repro-corpus.json":
            copies.append(shutil.copytree(output, tmp_path / "untidy"))

    with monkeypatch.context() as patch:
        patch.setattr(disk, "_rename", copy_then_move)
        prepare(text, output=output, vocab_size=300, overrides=ONE_WORKER)
    assert len(copies) > 15
    for copy in copies:
        prepare(text, output=copy, vocab_size=300, overrides=ONE_WORKER)
        assert contents(copy) == contents(output)


@pytest.mark.parametrize(
    ("error", "reported"),
    [(KeyboardInterrupt(), RunInterrupted), (OSError(errno.ENOSPC, "No space left on device"), RunFailed)],
)
def test_an_interruption_keeps_finished_shards_for_the_same_command_only(
    text, tmp_path, small_shards, monkeypatch, error, reported
):
    output = tmp_path / "out"
    calls = fail_on_call(monkeypatch, "encode_shard", 3, error)
    with pytest.raises(reported, match="same command resumes"):
        prepare(text, output=output, overrides=ONE_WORKER)
    with pytest.raises(UserError, match="only partly prepared"):
        ensure_store([output], CorpusSettings(), tmp_path / "other")
    with pytest.raises(UserError, match=r"an unfinished corpus with other settings(.|\n)*cased: was False"):
        prepare(text, output=output, cased=True)
    prepare(text, output=output, overrides=ONE_WORKER)
    numbers = [shard[0].file.start for shard, _ in calls]
    assert len(numbers) == len(set(numbers)) + 1 > 3  # only the shard that failed was done twice


def test_a_folder_can_be_used_again_after_bad_input(text, tmp_path, small_shards, monkeypatch):
    fail_on_call(monkeypatch, "encode_shard", 3, UserError("line 9 is bad"))
    with pytest.raises(UserError, match="line 9"):
        prepare(text, output=tmp_path / "out", overrides=ONE_WORKER)
    write_corpus(text, prose(30, seed=1))
    assert prepare(text, output=tmp_path / "out", overrides=ONE_WORKER)["documents"] == 30


def test_too_little_text_is_refused_and_leaves_nothing(cases, tmp_path):
    with pytest.raises(UserError, match="too short for sentence pairs"):
        prepare(cases / "one_sentence_documents.txt", output=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_finished_work_is_reused_and_never_overwritten(text, tmp_path, monkeypatch):
    output = tmp_path / "out"
    summary, before = prepare(text, output=output), contents(output)
    with monkeypatch.context() as patch:
        fail_on_call(patch, "encode_shard", 1, AssertionError("tokenised again"))
        assert prepare(text, output=output, overrides=ONE_WORKER) == summary
    with pytest.raises(UserError, match="vocab_size: was not set, is now 200"):
        prepare(text, output=output, vocab_size=200)
    write_corpus(text, prose(30))
    with pytest.raises(UserError, match=r"the text, or how it is read: was \w+, is now \w+"):
        prepare(text, output=output)
    assert contents(output) == before
    assert ensure_store([text], CorpusSettings(), output, replace=True).summary()["documents"] == 30


def test_other_work_is_never_overwritten(text, tmp_path):
    before = contents(tmp_path)
    for output, message in [(tmp_path, r"other work \(text.txt\)"), (text, "is a file"), (text / "in", "Cannot use")]:
        with pytest.raises(UserError, match=message):
            ensure_store([text], CorpusSettings(), output, replace=True)
    assert contents(tmp_path) == before


def test_two_prepares_cannot_share_a_folder(text, tmp_path, monkeypatch):
    build = _corpus_build.CorpusJob.build

    def meanwhile(job, plan, work):
        with pytest.raises(UserError, match="Another process is using"):
            prepare(text, output=tmp_path / "out")
        build(job, plan, work)

    monkeypatch.setattr(_corpus_build.CorpusJob, "build", meanwhile)
    assert prepare(text, output=tmp_path / "out")["documents"] == 40


def test_an_output_inside_the_corpus_folder_is_not_read_as_text(text, tmp_path, monkeypatch):
    fail_on_call(monkeypatch, "assemble", 1, KeyboardInterrupt())
    with pytest.raises(RunInterrupted):
        prepare(tmp_path, output=tmp_path / "out")
    for _ in ("resumed", "reused"):
        assert prepare(tmp_path, output=tmp_path / "out")["documents"] == 40


def test_a_prepared_corpus_opens_in_place_unless_the_settings_contradict_it(text, tmp_path):
    output, unused = tmp_path / "out", tmp_path / "unused"
    prepare(text, output=output, vocab_size=300)
    for settings in ({}, {"vocab_size": 300, "cased": False}, {"tokenizer": str(output), "layout": "sentence-lines"}):
        assert ensure_store([output], CorpusSettings(**settings), unused).path == output
    for settings, message in [
        ({"tokenizer": save_tokenizer(tmp_path / "tokenizer", ["a"])}, "another tokenizer"),
        ({"vocab_size": 200}, "300 pieces, not 200"),
        ({"cased": True}, "an uncased tokenizer"),
        ({"add_words": "auto"}, "no added words"),
        ({"layout": "file"}, "the layout sentence-lines"),
        ({"held_out": 0.1}, "held_out = 0.05"),
    ]:
        with pytest.raises(UserError, match=message):
            ensure_store([output], CorpusSettings(**settings), unused)
    with pytest.raises(UserError, match="cannot join others"):
        ensure_store([text, output], CorpusSettings(), unused)
    with pytest.raises(UserError, match="prepared already"):
        prepare(output, output=unused)
    assert not unused.exists()


def test_settings_that_conflict_are_refused_before_any_work(text, tmp_path):
    tokenizer = save_tokenizer(tmp_path / "tokenizer", ["a"])
    for arguments, message in [
        ({"tokenizer": tokenizer, "vocab_size": 100}, "only one of them"),
        ({"tokenizer": tokenizer, "cased": True}, "is uncased"),
        ({"add_words": tmp_path / "missing.txt"}, "missing.txt"),
        ({"layout": "lines"}, "corpus.layout"),
        ({"overrides": {"corpus.heldout": 0.1}}, "did you mean corpus.held_out"),
    ]:
        with pytest.raises(UserError, match=message):
            prepare(text, output=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_memory_is_flat_even_inside_one_document(tmp_path, small_shards, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.corpus.shards._BUFFER_BYTES", 4000)
    monkeypatch.setattr("hf_bert_repro.corpus.assembly._BLOCK", 4000)
    tokenizer = save_tokenizer(tmp_path / "tokenizer", ["a"])
    peaks = []
    for size in (22, 66):  # in tenths of a megabyte: both are more than the reader takes in at once
        text = write_corpus(tmp_path / f"{size}.txt", [[("a" * 19 + " ") * 50] * 100 * size])
        tracemalloc.start()
        prepare(text, output=tmp_path / str(size), tokenizer=tokenizer, layout="sentence-lines", overrides=ONE_WORKER)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1e5


SCRIPT = """
import sys
from hf_bert_repro import prepare
from hf_bert_repro.corpus import shards
shards.SHARD_BYTES = 5000
prepare(sys.argv[1], output=sys.argv[2], vocab_size=400, overrides={"corpus.workers": int(sys.argv[3])})
assert "torch" not in sys.modules
"""


@pytest.mark.slow
def test_after_kill_9_the_same_command_gives_the_same_bytes(tmp_path, small_shards):
    text, output = write_corpus(tmp_path / "text.txt", prose(700)), tmp_path / "out"
    prepare(text, output=tmp_path / "unbroken", vocab_size=400, overrides=ONE_WORKER)
    (tmp_path / "script.py").write_text(SCRIPT)  # with no __main__ guard, as users write them
    command = [sys.executable, tmp_path / "script.py", text, output]
    for workers, moment in [(2, "spellings/10"), (1, "tokens/5"), (2, "tokens/25")]:
        with subprocess.Popen([*command, str(workers)], stderr=subprocess.DEVNULL) as process:
            while not (output / WORK_FOLDER / moment).exists():
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            children = psutil.Process(process.pid).children()
            with pytest.raises(UserError, match="Another process"):
                prepare(text, output=output, vocab_size=400)
            process.kill()
        deadline = time.monotonic() + 30
        while any(map(is_alive, children)):
            assert time.monotonic() < deadline, "workers outlived their parent"
            time.sleep(0.05)
    subprocess.run([*command, "2"], check=True)
    assert contents(output) == contents(tmp_path / "unbroken")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_error_or_a_death_in_a_worker_is_reported():
    with pytest.raises(RunFailed, match="worker process died"), worker_pool(2, jobs=2) as run:  # noqa: PT012
        with pytest.raises(UserError, match="not a prepared corpus"):
            list(run(CorpusStore, [("nowhere",)]))
        list(run(os._exit, [(1,)]))


def test_real_articles_get_the_ids_of_bert_s_own_tokenizer(real_data, tmp_path):
    corpus = [real_data / "corpus/enwiki-json", real_data / "corpus/zh-hant"]
    summary = prepare(corpus, output=tmp_path, tokenizer="google-bert/bert-base-uncased")
    assert summary["documents"] + summary["skipped_documents"] == 424 + 506
    assert summary["scripts"].keys() == {"Latin", "Han"}
    texts = [" ".join(row["sentences"]) for row in inspect_corpus(corpus, rows=True)]
    stock = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")(texts, add_special_tokens=False).input_ids
    assert sorted(stored_documents(CorpusStore(tmp_path))) == sorted(ids for ids in stock if len(ids) > 1)
