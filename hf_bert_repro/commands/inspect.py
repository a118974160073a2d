"""`inspect` shows how data is read, before any time is spent on it. It loads neither torch nor a model."""

from collections.abc import Iterator, Sequence
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.data.sources import SPLITS, find_sources
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.kind import kind_of


def inspect(
    task: str,
    path: Data,
    *,
    rows: bool = False,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    layout: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield a summary of each split at `path` (a file, table, folder or Hub data set) or, with `rows`, each example.

    Every row is checked as `finetune` checks it. With the task `pretrain`, `path` is a corpus.
    """
    if task == "pretrain":
        if pair_column or label_column or label_separator:
            raise UserError("A corpus has no pairs or labels. Of the column flags, it takes only --text-column.")
        if sheet is not None or not isinstance(text_column, str | None):
            raise UserError("A corpus is read from one column of one sheet. Give --text-column once, and no --sheet.")
        from hf_bert_repro.pretraining.inspection import inspect_corpus

        yield from inspect_corpus([path], rows=rows, encoding=encoding, layout=layout, text_column=text_column)
        return
    if layout is not None:
        raise UserError("--layout describes a corpus, so it goes with `inspect pretrain`.")
    spec = find_task(task)
    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).settings()
    if not (sources := find_sources(spec, path, SPLITS, file_is="file")):
        raise UserError(f"{path} has no split named train, validation or test.")
    for name, paths in sources.items():
        split = read_split(spec, name, paths, given)
        kind_of(spec).check_labels(split)
        if rows:
            yield from (example.as_row() for example in split.examples)
        else:
            yield split.summary()
