"""The work of `evaluate search`: score a model's search, its vectors alone and BM25 against judgements."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.embedding.documents import Document, Documents, list_documents
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.files import read_lines
from hf_bert_repro.io.outputs import replacing_output
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.retrieval.judgements import Columns, Judgements, Query, read_judgements, with_documents
from hf_bert_repro.retrieval.metrics import DEPTH, MAIN_METRIC, QueryScores, lead, score_ranking, summarise
from hf_bert_repro.retrieval.ranking import Method, Queries, Ranker
from hf_bert_repro.retrieval.searcher import Index, encode_queries, open_search_encoder
from hf_bert_repro.retrieval.store import Store
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.examples import Text, text_key

Run = list[dict[str, float]]  # for each query, the scores of its best documents by their ids, best first

_PREFIXES: dict[Method, str] = {"hybrid": "", "encoder": "encoder/", "bm25": "baseline/bm25/"}


def evaluate_search(
    models: Sequence[StrPath],
    data: Data | None,
    *,
    predictions: Data | None = None,
    documents: Documents | None = None,
    split: str | None = None,
    output: StrPath | None = None,
    columns: Columns = Columns(),  # noqa: B008 (it is a tuple)
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    precision: Precision = "auto",
    allow_pickle: bool = False,
) -> dict[str, float]:
    """Return the scores of one model, of two with their difference, or of the TREC run in `predictions`.

    `output` gets a model's run in TREC's format. With no `split`, a BEIR folder's is test, or else dev.
    """
    if data is None:
        raise UserError(
            "`evaluate search` needs --data: a folder in BEIR's layout, or a table of queries and documents."
        )
    if output is not None and len(models) != 1:
        raise UserError("--output keeps the run of one --model. Evaluate each model alone to keep its run.")
    target = None if output is None else claim_file(output, [local_origin(data)])
    judged = read_judgements(data, (split,) if split else ("test", "dev"), columns)
    if predictions is not None:
        return _summary({"hybrid": score_run(_read_run(predictions, judged.queries), judged.queries)})
    judged = with_documents(judged, documents, columns.encoding)
    _check_ids(judged)
    judged.queries = _unseen(judged.queries, models)
    scored = []
    for model in models:
        encoder = open_search_encoder(
            model, batch_size, max_length, "fp32" if precision == "auto" else precision, allow_pickle
        )
        ranker = _index(encoder, judged, columns.encoding).ranker
        queries = encode_queries(encoder, [query.text for query in judged.queries], "Encoding queries")
        runs = {method: run_queries(ranker, queries, judged.queries, judged.documents, method) for method in _PREFIXES}
        scored.append({method: score_run(run, judged.queries) for method, run in runs.items()})
        if target is not None:
            _write_run(target, runs["hybrid"], judged.queries)
    notice("The scores are those of `search`, which fuses the encoder with BM25. `encoder/` has the encoder's alone.")
    if len(scored) == 1:
        return _summary(scored[0]) | {"documents": len(judged.documents)}
    return _comparison(*scored)


def run_queries(
    ranker: Ranker, encoded: Queries, queries: Sequence[Query], documents: Sequence[Document], method: Method
) -> Run:
    """Return each query's best documents. One that is the query itself, by both its id and its text, is left out."""
    by_id, run = {document.id: document for document in documents}, []
    for query, ranking in zip(queries, ranker.rank(encoded, DEPTH + 1, method), strict=True):
        found = {ranker.ids[document]: score for document, score in zip(ranking.documents, ranking.scores, strict=True)}
        if (own := by_id.get(query.id)) and query.grades.get(own.id, 0) < 1 and _is_query(own, query):
            found.pop(own.id, None)
        run.append(dict(list(found.items())[:DEPTH]))
    return run


def score_run(run: Run, queries: Sequence[Query]) -> list[QueryScores]:
    return [score_ranking(list(found), query.grades) for found, query in zip(run, queries, strict=True)]


def _unseen(queries: list[Query], models: Sequence[StrPath]) -> list[Query]:
    """Return the queries that no model was trained on or, if there are none, all of them."""
    rows = TrainedRows().joined(*map(TrainedRows.load, models))
    unseen = [query for query in queries if not rows.holds(Text(query.text))]
    if not unseen:
        warn("The model was trained on all these queries, which flatters its scores. Score it on others.")
    elif len(unseen) < len(queries):
        warn(f"Queries that are left out, because the model was trained on them: {len(queries) - len(unseen):,}.")
    return unseen or queries


def _is_query(document: Document, query: Query) -> bool:
    return text_key(query.text) in (text_key(document.text), text_key(f"{document.title} {document.text}"))


def _index(encoder: TextEncoder, judged: Judgements, encoding: str | None) -> Index:
    """Return the index of the judged collection. A BEIR corpus shares its cached vectors with `search`."""
    if judged.corpus is not None:
        return Index.read(encoder, list_documents(judged.corpus, encoding=encoding))
    store = Store(encoder)
    return Index.of(store, [store.split(judged.documents)])


def _check_ids(judged: Judgements) -> None:
    ids, counts = np.unique(np.array([each.id for each in judged.documents], object), return_counts=True)
    if repeated := ids[counts > 1].tolist():
        raise UserError(f"Judgements go by id, but several documents have the id {some(repeated)}. Give each its own.")


def _summary(scored: dict[Method, list[QueryScores]]) -> dict[str, float]:
    summary: dict[str, float] = {}
    for method, queries in scored.items():
        summary |= summarise(queries, _PREFIXES[method], intervals=True)
    return summary | {"queries": len(scored["hybrid"])}


def _comparison(first: dict[Method, list[QueryScores]], second: dict[Method, list[QueryScores]]) -> dict[str, float]:
    before, after = _summary(first), _summary(second)
    scores = {f"first/{key}": value for key, value in before.items()}
    scores |= {f"second/{key}": value for key, value in after.items()}
    for method in ("hybrid", "encoder"):
        prefix = _PREFIXES[method]
        scores |= {
            f"difference/{prefix}{name}": after[prefix + name] - before[prefix + name] for name in first[method][0]
        }
        ends = zip(("low", "high"), lead(second[method], first[method]), strict=True)
        scores |= {f"difference/{prefix}interval/{MAIN_METRIC}/{end}": value for end, value in ends}
    return scores | {"queries": before["queries"]}


def _write_run(target: Path, run: Run, queries: Sequence[Query]) -> None:
    with replacing_output(target) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        for query, found in zip(queries, run, strict=True):
            for rank, (id, score) in enumerate(found.items(), 1):
                file.write(f"{query.id}\tQ0\t{id}\t{rank}\t{score!r}\tbert-repro\n")


def _read_run(predictions: Data, queries: Sequence[Query]) -> Run:
    """Read a run as trec_eval does: by score and then by id, whatever the ranks say."""
    if not isinstance(path := local_origin(predictions), Path):
        raise UserError("For search, --predictions is the name of a file in TREC's run format.")
    found: dict[str, dict[str, float]] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            query, _, document, _, score, _ = line.strip().split("\t" if line.count("\t") == 5 else None)
            found.setdefault(query, {})[document] = float(score)
        except ValueError:
            raise UserError(
                f"{path}, line {number}: expected `QUERY Q0 DOCUMENT RANK SCORE NAME`. Correct it."
            ) from None
    if not any(query.id in found for query in queries):
        raise UserError(f"{path} has none of the judged queries, such as {queries[0].id}. Check --data and --split.")
    ordered = (sorted(found.get(query.id, {}).items(), key=lambda hit: hit[::-1], reverse=True) for query in queries)
    return list(map(dict, ordered))
