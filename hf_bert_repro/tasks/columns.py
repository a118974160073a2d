"""Choose a table's text and label columns: by flag, then by name, then by content. Ambiguity is an error."""

from collections.abc import Callable

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.names import IDS, LABELS, PAIRS, PROSE
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.reading import Reading, is_row_index


def text_columns(table: Table, reading: Reading) -> list[str]:
    """One column, or the two of a pair."""
    given, known = reading.given, reading.known
    if given.pair_column and not given.text_column:
        raise UserError("--pair-column names the second text. Name the first one too, with --text-column.")
    if chosen := reading.named(table, (given.text_column, given.pair_column), (known.text_column, known.pair_column)):
        return chosen
    if _is_official_cola(table, reading):
        return ["4"]
    for names in (*reading.task.texts, *PAIRS, ("text",)):
        if None not in (columns := [table.find(name) for name in names]):
            return [column for column in columns if column]
    labels = given.label_columns or ("label", "labels", *LABELS)
    rest = _other_columns(table, [table.find(name) for name in labels])
    named = [column for column in rest if column in map(table.find, PROSE)]
    candidates = named or (rest if len(rest) == 1 else [column for column in rest if _is_prose(table, column)])
    if len(candidates) != 1:
        raise UserError(
            f"Cannot tell which column of {table.name} holds the text. Its columns are: {', '.join(table.columns)}. "
            "Name it with --text-column, and the second text of a pair with --pair-column."
        )
    return candidates


def label_columns(
    table: Table,
    reading: Reading,
    texts: list[str],
    *,
    suits: Callable[[str], bool] = lambda column: True,
    combines: Callable[[str], bool] = lambda column: False,
) -> list[str]:
    """No column for a test file, and otherwise one that `suits` the kind, or several if it `combines` each of them."""
    if columns := reading.named(table, reading.given.label_columns, reading.known.label_columns):
        if shared := set(columns) & set(texts):
            raise UserError(f"{shared.pop()!r} cannot be both the text and the label. Name another column.")
        return columns
    if _is_official_cola(table, reading):
        return ["2"]
    if found := table.find(*reading.task.label_columns, "label", "labels"):
        return [found]
    if reading.task.is_glue:
        return []
    rest = _other_columns(table, list(texts))
    if len(rest) > 1:
        rest = [column for column in rest if not _counts_rows(table, column)] or rest
    if len(rest) > 1:
        rest = list(filter(suits, rest))
    candidates = [column for column in rest if column in map(table.find, LABELS)] or rest
    if len(candidates) > 1 and not all(map(combines, candidates)):
        raise UserError(
            f"Cannot tell which column of {table.name} holds the label: {', '.join(candidates)}. "
            "Name it with --label-column."
        )
    return candidates


def _is_official_cola(table: Table, reading: Reading) -> bool:
    """Its train and dev files have no header: source, label, the author's mark, sentence."""
    return reading.task.name == "cola" and not table.has_header and len(table.columns) == 4


def _other_columns(table: Table, taken: list[str | None]) -> list[str]:
    taken = taken + [table.find(name) for name in IDS]
    return [column for column in table.columns if column not in taken and not is_row_index(table, column)]


def _counts_rows(table: Table, column: str) -> bool:
    cells = [str(value).strip() for value in table.sample(column)]
    return len(cells) > 3 and any(cells == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def _is_prose(table: Table, column: str) -> bool:
    """Mostly distinct, and longer than a label usually is. Bytes, not characters, so that Chinese counts."""
    texts = [value for value in table.sample(column) if isinstance(value, str) and not possible_values(value)]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return len(set(texts)) > len(table.sample(column)) / 2 and size >= 12 * len(texts)
