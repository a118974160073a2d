"""Exports in transformers.js, in a real browser that can reach nothing but this test's server.

It needs Chromium on the PATH, and `npm install --ignore-scripts --no-package-lock --prefix tests/browser`.
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import hf_bert_repro
from hf_bert_repro import embed, export, predict
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.tasks.examples import Text
from tests.support import tasks
from tests.support.models import make_model_folder
from tests.support.tokenizers import model_with

HERE = Path(__file__).parent
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(
    not (BROWSER and (HERE / "node_modules").is_dir()), reason="needs Chromium and transformers.js: see this file"
)

TEXTS = ["We ate good food.", "the day was long and bad, and then we went home", "北京 ada"]
LONG = "the good day was long " * 30
TYPED = ["we went home good then", "oslo ada moss red blue", LONG]
SIZES = {"max_position_embeddings": 64, "initializer_range": 0.2}
CLASSIFIERS = {"fp32": 1e-4, "int8": 0.02, "one-layer": 1e-4, "unigram": 1e-4}  # with each one's tolerance
CALLS = {name: ["text-classification", TEXTS, {"top_k": None}] for name in CLASSIFIERS} | {
    "scoped": ["text-classification", LONG],
    "tags": ["token-classification", "ada went home"],
    "encoder": ["feature-extraction", TEXTS, {"pooling": "mean"}],
}
# The library would fetch itself and its runtime from a CDN, and a model from the Hub.
LIBRARY = """
import { env } from "/node_modules/@huggingface/transformers/dist/transformers.min.js";
export * from "/node_modules/@huggingface/transformers/dist/transformers.min.js";
const paths = env.backends.onnx.wasm.wasmPaths, runtime = `${location.origin}/node_modules/onnxruntime-web/dist/`;
for (const kind in paths) paths[kind] = runtime + paths[kind].split("/").pop();
env.remoteHost = location.origin;
env.remotePathTemplate = "{model}/";
"""


class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, classifier = tmp_path_factory.mktemp("sources"), hf_bert_repro.BertForSequenceClassification

    def make(name, cls, **config):
        return make_model_folder(folder / name, cls, words=tasks.WORDS, **SIZES, **config)

    one_layer = make("one-layer", classifier, num_hidden_layers=1)
    scoped = tasks.fit(folder / "run", "classify", one_layer, tasks.reviews(160), tasks.reviews(30, 1), steps=30).folder
    fit_scope(StoredModel(scoped), Runtime(), unseen=[Text(row["text"]) for row in tasks.reviews(400, 2)]).save(scoped)
    return dict.fromkeys(["fp32", "int8"], make("two-layers", classifier)) | {
        "one-layer": one_layer,
        "unigram": model_with("unigram", folder / "unigram", cls=classifier, **SIZES),
        "scoped": scoped,
        "tags": make("tags", hf_bert_repro.BertForTokenClassification),
        "encoder": make("encoder", hf_bert_repro.BertModel),
    }


@pytest.fixture(scope="module")
def results(sources, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, source in sources.items():
        export(source, output=site / name, int8=name in ("int8", "scoped"))
    version = json.loads((HERE / "package.json").read_text())["dependencies"]["@huggingface/transformers"]
    address = f"https://cdn.jsdelivr.net/npm/@huggingface/transformers@{version}"
    page = (HERE.parents[1] / "examples/browser.html").read_text(encoding="utf-8")
    assert address in page
    (site / "index.html").write_text(page.replace(address, "/library.js"), encoding="utf-8")
    (site / "library.js").write_text(LIBRARY)
    (site / "calls.json").write_text(json.dumps({"calls": CALLS, "typed": TYPED}))
    for name in ("cases.html", "node_modules"):
        (site / name).symlink_to(HERE / name)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        server.results = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
        flags += [
            "--disable-component-update",
            "--disable-sync",
            f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        ]
        flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        if os.geteuid() == 0:  # Chromium does not start as root otherwise
            flags.append("--no-sandbox")
        command = [BROWSER, *flags, f"http://127.0.0.1:{server.server_port}/cases.html"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as browser:
            try:
                found = server.results.get(timeout=300)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()
    assert "error" not in found, found["error"]
    return found


@pytest.mark.parametrize(("name", "tolerance"), CLASSIFIERS.items())
def test_a_classifier_gives_its_sources_probabilities(sources, results, name, tolerance):
    for found, expected in zip(results[name], predict(sources[name], TEXTS), strict=True):
        assert {each["label"]: each["score"] for each in found} == pytest.approx(
            expected["probabilities"], abs=tolerance
        )


def test_a_long_text_is_cut_where_stock_cuts_it_but_loses_its_last_sep(sources, results):
    tokenizer = transformers.AutoTokenizer.from_pretrained(sources["scoped"])
    stock = transformers.BertForSequenceClassification.from_pretrained(sources["scoped"])
    ids = tokenizer(LONG, return_tensors="pt")["input_ids"][:, : tokenizer.model_max_length]
    [found], [windowed] = results["scoped"], predict(sources["scoped"], LONG)
    assert found["score"] == pytest.approx(torch.softmax(stock(ids).logits, 1).max().item(), abs=0.005)
    assert found["label"] == windowed["label"]


def test_a_tagger_and_an_encoder(sources, results):
    words = predict(sources["tags"], {"tokens": ["ada", "went", "home"]})[0]["tags"]
    assert [each["entity"] for each in results["tags"]] == words
    np.testing.assert_allclose(results["encoder"], embed(sources["encoder"], TEXTS), atol=1e-4)


def test_the_example_page_shows_the_label_and_the_scope(sources, results):
    expected = predict(sources["scoped"], TYPED)
    assert [each["label"] for each in results["page"]] == [each["label"] for each in expected]
    inside, outside, long = (each["status"] for each in results["page"])
    assert [each["in_scope"] for each in expected[:2]] == [True, False]
    assert (inside, outside.startswith("None of these"), "only its start" in long) == ("", True, True)
