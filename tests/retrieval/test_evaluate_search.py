"""`evaluate search`, against pytrec_eval."""

import csv
import json
import random
import shutil

import pytest
import pytrec_eval

from hf_bert_repro import UserError, evaluate, search

MEASURES = {"ndcg@10": "ndcg_cut_10", "recall@10": "recall_10", "recall@100": "recall_100"}


def trec_eval(qrels, run):
    """The means over all judged queries, as `trec_eval -c` gives them."""
    found = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recall.10,100", "recip_rank"}).evaluate(run).values()
    means = {name: sum(each[key] for each in found) / len(qrels) for name, key in MEASURES.items()}
    return means | {"mrr@10": sum(each["recip_rank"] for each in found if each["recip_rank"] > 0.0999) / len(qrels)}


def read_qrels(path):
    qrels = {}
    for query, document, grade in list(csv.reader(path.read_text().splitlines(), delimiter="\t"))[1:]:
        qrels.setdefault(query, {})[document] = int(grade)
    return qrels


@pytest.mark.parametrize("seed", range(5))
def test_a_run_with_ties_and_missing_queries_scores_as_in_trec_eval(beir, tmp_path, seed):
    rng, folder = random.Random(seed), shutil.copytree(beir, tmp_path / "data")
    qrels = {
        str(q): {str(d): rng.choice([-1, 0, 0, 1, 2, 4]) for d in rng.sample(range(120), 1 + q)} for q in range(20)
    }
    rows = [f"{query}\t{id}\t{grade}\n" for query, grades in qrels.items() for id, grade in grades.items()]
    (folder / "qrels/test.tsv").write_text("".join(["query-id\tcorpus-id\tscore\n", *rows]))
    run = {str(q): {str(d): float(rng.randrange(4)) for d in rng.sample(range(120), 110)} for q in range(3, 25)}
    lines = [f"{query} Q0 {id} 1 {score} x\n" for query, found in run.items() for id, score in found.items()]
    (tmp_path / "run.txt").write_text("".join(lines))
    scores, expected = evaluate("search", predictions=tmp_path / "run.txt", data=folder), trec_eval(qrels, run)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["queries"] == 20


def test_the_scores_are_those_of_searchs_hits(sentence_encoder, beir, tmp_path):
    scores = evaluate("search", model=sentence_encoder, data=beir, output=tmp_path / "run.tsv")
    qrels = read_qrels(beir / "qrels/test.tsv")
    queries = {row["_id"]: row["text"] for row in map(json.loads, (beir / "queries.jsonl").read_text().splitlines())}
    hits = search(sentence_encoder, [queries[id] for id in qrels], documents=beir / "corpus.jsonl", top_k=100)
    run = {id: {hit["id"]: hit["score"] for hit in own} for id, own in zip(qrels, hits, strict=True)}
    expected = trec_eval(qrels, run)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    with (tmp_path / "run.tsv").open() as file:
        assert pytrec_eval.parse_run(file) == run
    assert any(id in found for id, found in run.items())  # the two numberings merely overlap
    for prefix in ("", "encoder/", "baseline/bm25/"):
        low, high = (scores[f"{prefix}interval/ndcg@10/{end}"] for end in ("low", "high"))
        assert 0 < low < scores[f"{prefix}ndcg@10"] < high < 1

    both = evaluate("search", model=[sentence_encoder] * 2, data=beir, split="validation")
    assert both["first/ndcg@10"] == both["second/ndcg@10"] != scores["ndcg@10"]
    assert both["difference/interval/ndcg@10/high"] == 0


def test_a_document_that_is_the_query_is_no_hit(sentence_encoder, tmp_path):
    texts = {"a": "甲乙丙丁", "b": "甲乙", "c": "戊己"}
    (tmp_path / "corpus.jsonl").write_text("".join(json.dumps({"_id": k, "text": v}) + "\n" for k, v in texts.items()))
    (tmp_path / "queries.jsonl").write_text(json.dumps({"_id": "a", "text": texts["a"]}))
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\na\tb\t1\na\tc\t1\n")
    scores = evaluate("search", model=sentence_encoder, data=tmp_path)
    assert (scores["baseline/bm25/mrr@10"], scores["baseline/bm25/recall@100"]) == (
        1,
        0.5,
    )  # c scores 0, so has no rank


def test_a_table_a_squad_file_and_names_of_files_give_one_result(sentence_encoder, tmp_path):
    pairs = [("利率", "方案的利率"), ("休息", "圖書館休息"), ("方案", "圖書館休息"), ("利率 ", "學校停止上課")]
    documents = list(dict.fromkeys(text for _, text in pairs))
    paragraphs = [{"context": text, "qas": [{"question": q} for q, own in pairs if own == text]} for text in documents]
    (tmp_path / "squad.json").write_text(json.dumps({"data": [{"title": "t", "paragraphs": paragraphs}]}))
    (tmp_path / "files").mkdir()
    for number, text in enumerate(documents):
        (tmp_path / f"files/{number}.txt").write_text(text, encoding="utf-8")
    named = [{"Question": query, "file": f"{documents.index(text)}.txt"} for query, text in pairs]
    ways = [
        {"data": [{"query": query, "document": text} for query, text in pairs]},
        {"data": [{"x": query, "y": text} for query, text in pairs], "text_column": "x", "pair_column": "y"},
        {"data": tmp_path / "squad.json"},
        {"data": named, "documents": tmp_path / "files"},
    ]
    for way in ways:
        scores = evaluate("search", model=sentence_encoder, **way)
        assert (scores["queries"], scores["documents"]) == (3, 3)
        assert (scores["mrr@10"], scores["recall@10"]) == pytest.approx((2 / 3, 1.5 / 3))
    with pytest.raises(UserError, match="--documents"):
        evaluate("search", model=sentence_encoder, data=named)
    with pytest.raises(UserError, match="--pair-column"):
        evaluate("search", model=sentence_encoder, data=ways[1]["data"])
