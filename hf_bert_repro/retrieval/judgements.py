"""Read queries with their relevant documents: BEIR's layout, a table of pairs, or a SQuAD file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hf_bert_repro.console import notice, some, warn
from hf_bert_repro.embedding.documents import Document, Documents, read_documents
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data, Origin, Row, find_origin, open_table
from hf_bert_repro.io.tables.base import Table, is_filled
from hf_bert_repro.tasks.data.reading import id_of, text_of
from hf_bert_repro.tasks.examples import is_blank, text_key

Flag = str | Sequence[str] | None

_QUERIES = ("query", "question", "anchor", "q", "sentence1", "查询", "查詢", "问题", "問題")
_DOCUMENTS = (
    *("document", "positive", "passage", "context", "paragraph", "doc", "answer", "text", "sentence2"),
    *("文档", "文檔", "段落", "答案", "回答"),
)
_DOCUMENT_IDS = ("document_id", "doc_id", "corpus_id", "file", "filename", "path")
_GRADES = ("relevance", "grade", "score", "label", "relevant")
_SPLIT_FILES = {"validation": ("dev", "validation"), "dev": ("dev", "validation")}
_YES_OR_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}


class Columns(NamedTuple):
    """How the user asked for a table of pairs to be read. None leaves the choice to the names of the columns."""

    query: str | None = None
    document: str | None = None
    grade: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, text: Flag, pair: Flag, label: Flag, encoding: str | None, sheet: str | None) -> "Columns":
        """Read --text-column, --pair-column and --label-column, of which other tasks may repeat two."""
        flags = [[flag] if isinstance(flag, str) else list(flag or ()) for flag in (text, pair, label)]
        if any(len(names) > 1 for names in flags):
            raise UserError("For search, --text-column and --label-column each name one column.")
        query, document, grade = (names[0] if names else None for names in flags)
        return cls(query, document, grade, encoding, sheet)


@dataclass
class Query:
    id: str
    text: str
    grades: dict[str, int] = field(default_factory=dict)  # by document id


@dataclass
class Judgements:
    """Judged queries, and the documents that came with them. A table that names its documents by id brings none."""

    name: str
    queries: list[Query]
    documents: list[Document]
    corpus: Path | None = None  # the file that holds the documents, in BEIR's layout

    def within(self, documents: Iterable[Document]) -> "Judgements":
        """Return the judgements for a search of `documents`, to which any of their own that are missing are added.

        A judged document is found by its text or, if the table gives none, by its id or the end of its path.
        """
        documents = list(documents)
        if self.documents:
            by_text = {text_key(each.text): each.id for each in reversed(documents)}
            by_text |= {text_key(f"{each.title} {each.text}"): each.id for each in documents if each.title}
            own, taken = {each.id: each.text for each in documents}, {each.id for each in documents}
            ids = {}
            for each in self.documents:
                id = each.id if own.get(each.id) == each.text else by_text.get(text_key(each.text))
                if id is None:
                    id = f"{self.name}:{each.id}" if each.id in taken else each.id
                    documents.append(Document(id, each.text, each.title))
                ids[each.id] = id
        else:
            ids = _ids_by_name(documents, {name for query in self.queries for name in query.grades}, self.name)
        queries = [
            Query(query.id, query.text, {ids.get(id, id): grade for id, grade in query.grades.items()})
            for query in self.queries
        ]
        return Judgements(self.name, queries, documents)


def read_judgements(data: Data, splits: tuple[str, ...], columns: Columns) -> Judgements:
    """Read a table of pairs or, from a folder in BEIR's layout, the first of the `splits` that it has."""
    origin = find_origin(data)
    if isinstance(origin, Path) and origin.is_dir():
        return _read_beir(origin, splits, columns.encoding)
    return _read_pairs(origin, columns)


def with_documents(judged: Judgements, documents: Documents | None, encoding: str | None) -> Judgements:
    """Return the judgements with all the documents to search: their own, and those that the user named."""
    if documents is not None:
        return judged.within(read_documents(documents, encoding=encoding))
    if not judged.documents:
        raise UserError(f"{judged.name} names its documents, but does not hold them. Add them with --documents.")
    return judged


def _read_beir(folder: Path, splits: tuple[str, ...], encoding: str | None) -> Judgements:
    corpus, queries = (next(iter(sorted(folder.glob(f"{name}.*"))), None) for name in ("corpus", "queries"))
    qrels = {path.name.partition(".")[0]: path for path in sorted(folder.glob("qrels/[!.]*"))}
    if corpus is None or queries is None or not qrels:
        raise UserError(
            f"{folder} is not in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv. "
            "Name such a folder, or a table with the columns `query` and `document`."
        )
    split = next((name for each in splits for name in _SPLIT_FILES.get(each, [each]) if name in qrels), None)
    if split is None:
        raise UserError(f"{folder / 'qrels'} has no split {splits[0]}. It has: {', '.join(qrels)}. See --split.")
    if len(qrels) > 1:
        notice(f"Reading the judgements in {qrels[split]}.")

    table = open_table(queries, encoding=encoding)
    id_column, text_column = table.find("_id", "query_id") or table.require("_id"), table.require("text")
    texts = {id_of(row, id_column): text_of(row.values[text_column], row.where, "query") for row in table}
    judged: dict[str, Query] = {}
    for row, query, document, grade in _qrels(open_table(qrels[split], encoding=encoding)):
        if query not in texts:
            raise UserError(f"{row.where}: the query {query} is not in {queries}. Add it, or remove its judgements.")
        judged.setdefault(query, Query(query, texts[query])).grades[document] = grade
    if not judged:
        raise UserError(f"{qrels[split]} holds no judgements. Check that it was saved in full.")
    documents = list(read_documents(corpus, encoding=encoding))
    relevant = {id for query in judged.values() for id, grade in query.grades.items() if grade > 0}
    if absent := sorted(relevant - {each.id for each in documents}):
        warn(f"Relevant documents that {corpus} lacks, and that count as not found: {some(absent)}.")
    return Judgements(f"{folder.resolve().name}/{split}", list(judged.values()), documents, corpus)


def _qrels(table: Table) -> Iterator[tuple[Row, str, str, int]]:
    if len(table.columns) not in (3, 4):
        raise UserError(f"{table.name} should have three columns, with tabs between: query-id, corpus-id and score.")
    query = table.find("query-id", "qid") or table.columns[0]
    document = table.find("corpus-id", "doc-id") or table.columns[-2]  # TREC's own files have a fourth column
    grade = table.find(*_GRADES) or table.columns[-1]
    for row in table:
        yield row, id_of(row, query) or "", id_of(row, document) or "", _grade(table, row, grade)


def _read_pairs(origin: Origin, columns: Columns) -> Judgements:
    table = open_table(origin, encoding=columns.encoding, sheet=columns.sheet)
    queries: dict[str, Query] = {}
    documents: dict[str, Document] = {}
    blank = []
    for row, query, document, grade, is_id in (
        _squad_pairs(table) if "paragraphs" in table.columns else _pairs(table, columns)
    ):
        if not is_id and not is_blank(document):
            document = documents.setdefault(text_key(document), Document(f"d{len(documents) + 1}", document)).id
        if is_blank(query) or is_blank(document):
            blank.append(row.where)
            continue
        grades = queries.setdefault(text_key(query), Query(f"q{len(queries) + 1}", query)).grades
        grades[document] = max(grade, grades.get(document, grade))
    if blank and "paragraphs" not in table.columns:
        warn(f"Rows with no query or no document, which judge nothing: {len(blank):,}. The first is {blank[0]}.")
    answered = [query for query in queries.values() if max(query.grades.values()) > 0]
    if not answered:
        raise UserError(f"{table.name} holds no query with a relevant document. Check that it was saved in full.")
    if unanswered := len(queries) - len(answered):
        warn(f"Queries with no relevant document, which score 0 in any search: {unanswered:,}.")
    return Judgements(Path(table.name).name, list(queries.values()), list(documents.values()))


class _Pair(NamedTuple):
    row: Row
    query: str
    document: str
    grade: int = 1
    is_id: bool = False  # whether `document` is a document's id, and not its text


def _pairs(table: Table, asked: Columns) -> Iterator[_Pair]:
    query = table.require(asked.query) if asked.query else table.find(*_QUERIES)
    document = table.require(asked.document) if asked.document else table.find(*_DOCUMENTS, *_DOCUMENT_IDS)
    if query is None or document is None or query == document:
        raise UserError(
            f"Cannot tell which columns of {table.name} hold the query and its document. Name them with "
            f"--text-column and --pair-column. Its columns are: {', '.join(table.columns)}."
        )
    grade = table.require(asked.grade) if asked.grade else table.find(*_GRADES)
    is_id = any(table.find(name) == document for name in _DOCUMENT_IDS)
    for row in table:
        text = _text(row, query, row.values[query])
        cell = row.values[document]
        for value in cell if isinstance(cell, list) else [cell]:
            yield _Pair(row, text, _text(row, document, value), _grade(table, row, grade) if grade else 1, is_id)


def _squad_pairs(table: Table) -> Iterator[_Pair]:
    """Yield each question with its paragraph. A paragraph with no answerable question is still a document."""
    for row in table:
        try:
            for paragraph in row.values["paragraphs"]:
                context = text_of(paragraph["context"], row.where, "context")
                questions = [each["question"] for each in paragraph["qas"] if not each.get("is_impossible")]
                for question in questions or [""]:
                    yield _Pair(row, text_of(question, row.where, "question"), context)
        except (KeyError, TypeError, AttributeError):
            raise UserError(
                f"{row.where}: the paragraphs are not in SQuAD's layout, with `context` and `qas`."
            ) from None


def _text(row: Row, column: str, value: object) -> str:
    return text_of(value, row.where, column) if is_filled(value) else ""


def _grade(table: Table, row: Row, column: str) -> int:
    if (grade := _YES_OR_NO.get(str(row.values[column]).strip().lower())) is not None:
        return grade
    if not (number := table.number(row, column)).is_integer():
        raise UserError(f"{row.where}: the {column} is {number:g}. A grade is a whole number, and 0 is not relevant.")
    return int(number)


def _ids_by_name(documents: list[Document], names: set[str], table: str) -> dict[str, str]:
    """Return the id of the document that each name stands for."""
    found: dict[str, set[str]] = {}
    for document in documents:
        parts = document.id.replace("\\", "/").split("/")
        for first in range(len(parts)):
            found.setdefault("/".join(parts[first:]), set()).add(document.id)
    ids = {}
    for name in names:
        matches = found.get(name.strip().replace("\\", "/").removeprefix("./"), set())
        if len(matches) > 1 and name not in matches:
            raise UserError(f"{table} names {name}, which may be {some(sorted(matches), 2, ' or ')}. Add its folder.")
        if matches:
            ids[name] = name if name in matches else min(matches)
    if not ids:
        raise UserError(f"No document has an id that {table} names, such as {min(names)}. One id is {documents[0].id}.")
    if absent := sorted(names - ids.keys()):
        warn(f"Documents that {table} names but that are not there, and count as not found: {some(absent)}.")
    return ids
