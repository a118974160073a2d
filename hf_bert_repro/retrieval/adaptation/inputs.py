"""Read the documents and the queries of `adapt search`, and choose its models."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from hf_bert_repro.checkpoint.sentence_encoder import Normalize, load_sentence_encoder
from hf_bert_repro.console import notice, warn
from hf_bert_repro.distillation.students import AUTO, Student
from hf_bert_repro.embedding.documents import Document, Documents, list_documents, read_each
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath, is_sentence_encoder
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.retrieval.judgements import Columns, Query, read_judgements
from hf_bert_repro.tasks.examples import Text, is_blank, text_key
from hf_bert_repro.teachers.choice import check_language, choose_sentence_encoder
from hf_bert_repro.teachers.opening import as_teacher

_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.2, 10, 500
_SAMPLED_DOCUMENTS, _SAMPLED_CHARACTERS = 500, 1000


@dataclass(frozen=True)
class SearchData:
    documents: list[Document]  # each with an id of its own
    train: list[Query]
    validation: list[Query]

    @classmethod
    def read(
        cls, unlabelled: Documents | None, train: Data | None, validation: Data | None, columns: Columns, seed: int
    ) -> Self:
        """Read the collection, which includes the documents of the judgements. With pairs alone, hold some out."""
        documents: list[Document] = []
        if unlabelled is not None:
            column = None if train is not None or validation is not None else columns.query  # it names the queries'
            sources = list_documents(unlabelled, text_column=column, encoding=columns.encoding, sheet=columns.sheet)
            documents = _with_own_ids([document for _, document in read_each(sources)])
        queries: list[list[Query]] = []
        for data, splits in ((train, ("train",)), (validation, ("dev", "test"))):
            if data is None:
                queries.append([])
                continue
            judged = read_judgements(data, splits, columns)
            if not judged.documents and not documents:
                raise UserError(f"{judged.name} names its documents, but does not hold them. Add them as --unlabelled.")
            judged = judged.within(documents)
            documents = judged.documents
            queries.append([query for query in judged.queries if max(query.grades.values()) > 0])
        return cls(documents, *_apart(queries[0], queries[1], seed))

    def fingerprints(self) -> dict[str, str]:
        queries = {"training queries": self.train, "validation queries": self.validation}
        found = {name: digest([[each.text, each.grades] for each in own]) for name, own in queries.items()}
        return found | {"documents": digest([[each.title, each.text] for each in self.documents])}

    def sample(self) -> list[Text]:
        """Return the beginnings of some documents, which show their language."""
        filled = [each.text for each in self.documents if not is_blank(each.text)]
        return [Text(text[:_SAMPLED_CHARACTERS]) for text in filled[:: max(1, len(filled) // _SAMPLED_DOCUMENTS)]]


def _with_own_ids(documents: Sequence[Document]) -> list[Document]:
    """Number the ids that come again, as they do when several tables count their rows from 1."""
    seen: Counter[str] = Counter()
    renamed = []
    for document in documents:
        seen[id := document.id] += 1
        renamed.append(document if seen[id] == 1 else replace(document, id=f"{id} ({seen[id]})"))
    return renamed


def _apart(train: list[Query], validation: list[Query], seed: int) -> tuple[list[Query], list[Query]]:
    """Return the queries to train on and those to check by, shuffled, with no query among both."""
    rng = random.Random(seed)
    train, validation = rng.sample(train, len(train)), rng.sample(validation, len(validation))
    if not validation and (count := min(_MOST_HELD_OUT, int(_HELD_OUT_SHARE * len(train)))) >= _FEWEST_HELD_OUT:
        notice(f"Holding out {count:,} of the {len(train):,} queries, to check the result by.")
        validation, train = train[:count], train[count:]
    held = {text_key(query.text) for query in validation}
    kept = [query for query in train if text_key(query.text) not in held]
    if len(kept) < len(train):
        warn(f"Training queries that are left out, since they are also for validation: {len(train) - len(kept):,}.")
    return kept, validation


class Models(NamedTuple):
    """`base` is the encoder that is widened. It is the result, unless there is a `student` to learn its vectors."""

    base: StoredModel
    teacher: StoredModel | None  # another encoder whose rankings the base learns from
    student: Student | None
    allow_pickle: bool

    @classmethod
    def choose(cls, teacher: StrPath | None, student: StrPath, sample: Sequence[Text], allow_pickle: bool) -> Self:
        named = None if student == AUTO else Student.named(student, allow_pickle)
        other = None if teacher is None else open_encoder(teacher, allow_pickle)
        if other:
            check_language(other.name, other.tokenizer(), sample, "documents", "--teacher")
        if named and named.model and _can_widen(named.model):
            base = named.model
        elif other and _can_widen(other):
            base = other
        else:
            base = StoredModel(choose_sentence_encoder(sample))
        if named:
            named.check(as_teacher(base), sample)
        is_other = other is not None and other.fingerprint() != base.fingerprint()
        return cls(base, other if is_other else None, None if named and named.model is base else named, allow_pickle)

    def inputs(self) -> dict[str, str]:
        others = (self.teacher.inputs("teacher") if self.teacher else {}, self.student.inputs() if self.student else {})
        return self.base.inputs("encoder") | others[0] | others[1]

    def trained_rows(self, queries: Sequence[Query]) -> TrainedRows:
        """Return the queries that the result will have been trained on, itself or through these models."""
        models = (self.base, self.teacher, self.student.model if self.student else None)
        inherited = (TrainedRows.load(model.name) for model in models if model)
        return TrainedRows.of(Text(query.text) for query in queries).joined(*inherited)


def _can_widen(model: StoredModel) -> bool:
    """Return whether the model is a plain BERT whose vector is its pooled states, at most normalised."""
    if not model.is_bert or Variant.of(model.config) or not is_sentence_encoder(model.name):
        return False
    stated = load_sentence_encoder(model.name, model.config, model.tokenizer(), allow_pickle=model.allow_pickle)
    return stated.dimensions is None and all(isinstance(step, Normalize) for step in stated.steps)
