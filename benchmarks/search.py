"""`adapt search` and `search` beside BM25, public encoders and the usual hybrid; and the time of one query.

    python -m benchmarks.search DATA WORK [--collections cranfield ...] [--rows adapt ours ...] [--int8]

DATA holds search/cranfield, search/nfcorpus and squad/DRCD_dev.json. Each finished row is kept in WORK, and is not
run again. Our rows come from the commands. The rivals are bm25s and sentence-transformers, scored by pytrec_eval.
With --int8, every encoder runs as our export.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
COLLECTIONS = {"cranfield": "search/cranfield", "nfcorpus": "search/nfcorpus", "drcd": "squad/DRCD_dev.json"}
ROWS = ("adapt", "ours", "bm25", "minilm", "hybrid", "e5", "search-minilm", "search-e5", "speed")
TIMED_PASSAGES = 100_000

Result = dict[str, float]


def command(*arguments: object) -> Result:
    """Run `bert-repro`, and return its result with its wall and processor time."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    printed = subprocess.run(
        [sys.executable, "-m", "hf_bert_repro", *map(str, arguments)], check=True, stdout=subprocess.PIPE
    ).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads(printed) | {"wall": time.monotonic() - began, "processor": processor}


@dataclass
class Collection:
    path: Path
    work: Path
    int8: bool

    @property
    def is_chinese(self) -> bool:
        return self.path.is_file()

    @property
    def minilm(self) -> str:
        return MULTILINGUAL if self.is_chinese else MINILM

    @cached_property
    def data(self) -> tuple[dict[str, str], dict[str, str], dict[str, dict[str, int]]]:
        """Return the documents, the judged queries and the judgements, by id."""
        if self.is_chinese:
            paragraphs = [
                each for article in json.loads(self.path.read_bytes())["data"] for each in article["paragraphs"]
            ]
            asked = [(question, each["id"]) for each in paragraphs for question in each["qas"]]
            queries = {question["id"]: question["question"] for question, _ in asked}
            judged = {question["id"]: {id: 1} for question, id in asked}
            return {each["id"]: each["context"] for each in paragraphs}, queries, judged
        corpus, rows = ([*map(json.loads, (self.path / name).open())] for name in ("corpus.jsonl", "queries.jsonl"))
        judged = {}
        for query, document, grade in list(csv.reader((self.path / "qrels/test.tsv").open(), delimiter="\t"))[1:]:
            judged.setdefault(query, {})[document] = int(grade)
        documents = {each["_id"]: f"{each['title']} {each['text']}".strip() for each in corpus}
        return documents, {each["_id"]: each["text"] for each in rows if each["_id"] in judged}, judged

    def row(self, name: str) -> Result:
        rivals: dict[str, Callable[[], np.ndarray]] = {
            "bm25": self.bm25,
            "minilm": lambda: self.dense("minilm"),
            "e5": lambda: self.dense("e5", ("query: ", "passage: ")),
            "hybrid": lambda: standard(self.bm25()) + standard(self.dense("minilm")),
        }
        if name in rivals:
            return self.score(rivals[name]())
        if name == "adapt":
            return self.adapt()
        if name == "speed":
            return self.speed()
        return command("evaluate", "search", "--model", self.model(name.removeprefix("search-")), "--data", self.path)

    def adapt(self) -> Result:
        corpus = self.path / "corpus.jsonl"
        if self.is_chinese:
            corpus = self.work / "corpus.jsonl"
            corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in self.data[0].values()))
        return command(
            "adapt", "search", "--unlabelled", corpus, "--time-budget", "15m", "--output", self.work / "model"
        )

    def model(self, name: str) -> str | Path:
        models: dict[str, str | Path] = {"ours": self.work / "model", "minilm": self.minilm, "e5": E5}
        model = models[name]
        if not self.int8:
            return model
        if not (export := self.work / f"{name}-int8").exists():
            command("export", model, "--int8", "--output", export)
        return export

    def bm25(self) -> np.ndarray:
        """Return [queries, documents] scores. English is stemmed, and Chinese is cut into words by jieba."""
        import bm25s
        import rjieba
        import Stemmer

        def words(texts: dict[str, str]) -> Any:
            if self.is_chinese:
                return [rjieba.cut_for_search(text) for text in texts.values()]
            stemmer = Stemmer.Stemmer("english")
            return bm25s.tokenize([*texts.values()], stemmer=stemmer, return_ids=False, show_progress=False)

        documents, queries, _ = self.data
        index = bm25s.BM25()
        index.index(words(documents), show_progress=False)
        return np.array([index.get_scores(query) if query else np.zeros(len(documents)) for query in words(queries)])

    def dense(self, name: str, prompts: tuple[str, str] = ("", "")) -> np.ndarray:
        """Return [queries, documents] cosines. Each document is cut at the model's length."""
        if not (path := self.work / f"{name}{'-int8' if self.int8 else ''}.npy").exists():
            documents, queries, _ = self.data
            texts = [prompts[0] + text for text in queries.values()] + [
                prompts[1] + text for text in documents.values()
            ]
            if self.int8:
                from hf_bert_repro import embed

                vectors = embed(self.model(name), texts, batch_size=4)
            else:
                from sentence_transformers import SentenceTransformer

                vectors = SentenceTransformer(str(self.model(name))).encode(texts, batch_size=4)
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            np.save(path, vectors[: len(queries)] @ vectors[len(queries) :].T)
        return np.load(path)

    def score(self, scores: np.ndarray) -> Result:
        import pytrec_eval

        documents, queries, judged = self.data
        ids = list(documents)
        run = {
            query: {ids[column]: float(row[column]) for column in np.argsort(-row)[:100] if row[column]}
            for query, row in zip(queries, scores, strict=True)
        }
        found = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10"}).evaluate(run)
        return {"ndcg@10": sum(each["ndcg_cut_10"] for each in found.values()) / len(judged)}

    def speed(self) -> Result:
        """Time single queries, by the processor's clock, over repeated text whose passages get random vectors."""
        from hf_bert_repro import Searcher
        from hf_bert_repro.embedding.encoder import TextEncoder
        from hf_bert_repro.embedding.passages import Passage

        documents, queries, _ = self.data
        texts, rng = [text for text in documents.values() if text], np.random.default_rng(0)
        rows = [{"text": texts[number % len(texts)]} for number in range(TIMED_PASSAGES)]

        def random_vectors(encoder: TextEncoder, texts: Any) -> np.ndarray:
            return rng.standard_normal((len(list(texts)), encoder.width), np.float32)

        with (
            patch.dict("os.environ", BERT_REPRO_CACHE=str(self.work / "random-vectors")),
            patch.object(TextEncoder, "encode_documents", random_vectors),
            patch.object(TextEncoder, "passages", lambda _, each: [Passage(each, 0, len(each.text))]),
        ):
            searcher = Searcher(self.model("minilm"), rows)
        encoder, vectors = searcher._encoder, searcher._index.ranker.vectors
        ways: dict[str, Callable[[str], object]] = {
            "search": searcher.search,
            "encoding": lambda query: encoder.encode_queries([query]),
            "product": lambda _: vectors @ vectors[0],
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for query in list(queries.values())[:60]:
            for name, way in ways.items():
                began = time.process_time()
                way(query)
                times[name].append(time.process_time() - began)
        return {f"{name} ms": 1000 * median(own) for name, own in times.items()}


def standard(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(1, keepdims=True)) / np.maximum(scores.std(1, keepdims=True), 1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--collections", nargs="+", choices=COLLECTIONS, default=list(COLLECTIONS))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--int8", action="store_true", help="Encode with int8 exports, which is faster.")
    asked = parser.parse_args()
    print("| Collection | Row | Result |\n|---|---|---|")
    for name in asked.collections:
        (work := asked.work / name).mkdir(parents=True, exist_ok=True)
        collection = Collection(asked.data / COLLECTIONS[name], work, asked.int8)
        for row in asked.rows:
            if (row == "speed" and name != "cranfield") or (row.endswith("e5") and collection.is_chinese):
                continue
            title = f"{row}-int8" if asked.int8 and row not in ("adapt", "bm25") else row
            if not (path := work / f"{title}.json").exists():
                path.write_text(json.dumps(collection.row(row)))
            result = json.loads(path.read_text())
            shown = [f"{key} {100 * value:.1f}" for key, value in result.items() if key.endswith("ndcg@10")]
            shown += [
                f"{key} {value:.1f}" for key, value in result.items() if key.endswith(("wall", "processor", "ms"))
            ]
            print(f"| {name} | {title} | {', '.join(shown)} |", flush=True)


if __name__ == "__main__":
    main()
