"""Read the texts and pairs of a table, whatever their labels are."""

from collections.abc import Callable, Iterator
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Origin, Row, Table
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.io.tables.names import IDS
from hf_bert_repro.tasks.data.columns import joined_columns, text_columns, warn_of_other_texts
from hf_bert_repro.tasks.data.reading import Reading, id_of
from hf_bert_repro.tasks.examples import Text

LabelOf = Callable[[Row], Any] | None  # None for a file with no labels


def read_texts(
    source: Origin, reading: Reading, find_labels: Callable[[Table, Reading, list[str]], LabelOf] | None = None
) -> Iterator[Text]:
    """Stream a table's texts. `find_labels` is given their columns, and returns the way to read a row's label."""
    table, task = reading.open(source), reading.options.task
    texts = text_columns(table, reading)
    if task.texts and len(texts) != len(task.texts[0]):
        raise UserError(
            f"{task.name} reads the columns {' and '.join(task.texts[0])}, but {table.name} has: "
            f"{', '.join(table.columns)}. Check the task, or name columns with --text-column and --pair-column."
        )
    joined, pair = joined_columns(table, reading, texts), texts[1:]
    reading.found.used |= {"text_column": joined[0], "label_columns": []}
    if joined[1:]:
        reading.found.used["more_text_columns"] = joined[1:]
    if pair:
        reading.found.used["pair_column"] = pair[0]
    label_of = find_labels(table, reading, joined + pair) if find_labels and reading.options.labelled else None
    warn_of_other_texts(table, reading, joined + pair, reading.found.used["label_columns"])
    id_column = table.find(*IDS)

    def example_of(row: Row) -> Text:
        present = [column for column in joined if is_filled(row.values[column])] or joined[:1]
        first = "\n".join(reading.options.text(row.values[column], row.where, column) for column in present)
        second = [reading.options.text(row.values[column], row.where, column) for column in pair]
        reading.found.note_if_empty(row.where, first, *second)
        return Text(first, second[0] if second else None, label_of and label_of(row), id_of(row, id_column))

    return reading.convert(table, example_of, table)
