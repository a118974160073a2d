"""Choose a table's text columns: by flag, then by name, then by content. Ambiguity is an error."""

import shlex

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.names import BOOKKEEPING, HEADINGS, IDS, LABELS, PAIRS, PROSE, fold, words_of
from hf_bert_repro.tasks.data.reading import Reading, is_row_index
from hf_bert_repro.tasks.formats.column_content import has_words, holds_text, is_prose, is_stamp, is_varied, mostly


def text_columns(table: Table, reading: Reading) -> list[str]:
    """Return one column, or the two of a pair."""
    given, known = reading.options.given, reading.options.known
    if given.pair_column and not given.text_column:
        raise UserError("--pair-column names the second text. Name the first one too, with --text-column.")
    if chosen := _named_texts(table, reading):
        return chosen
    if official := headerless_column(table, reading, "text"):
        return [official]
    places = [name for name in (known.text_column, known.pair_column) if name and not table.has_header]
    if len(places) == 2 and (len(table.columns) == 2 or set(places) <= set(table.columns)):
        return places if set(places) <= set(table.columns) else table.columns  # a pair cannot be inferred
    for names in (*reading.options.task.texts, *PAIRS, ("text",)):
        if None not in (columns := [table.find(name) for name in names]):
            return [column for column in columns if column]
    labels = given.label_columns or ("label", "labels", *LABELS)
    taken = [table.find(name) for name in labels]
    rest = other_columns(table, [*taken, *table.annotated])
    named = [column for column in rest if column in map(table.find, (*PROSE, *known.more_text_columns))]
    candidates = named or (rest if len(rest) == 1 else _texts_among(table, rest, any(taken)))
    if len(candidates) != 1 and places and places[0] in rest:
        return places
    if len(candidates) == 2:
        candidates = [each for each in candidates if not any(_heads(each, body) for body in candidates if body != each)]
    elif len(candidates) == 1 and not named:  # bodies that repeat themselves are less like prose than their subjects
        bodies = [each for each in rest if each not in candidates and _heads(candidates[0], each)]
        candidates = [each for each in bodies if holds_text(table, each)][:1] or candidates
    if len(candidates) != 1:
        raise UserError(
            f"Cannot tell which column of {table.name} holds the text. Its columns are: {', '.join(table.columns)}. "
            "Name it with --text-column, and the second text of a pair with --pair-column."
        )
    return candidates


def joined_columns(table: Table, reading: Reading, texts: list[str]) -> list[str]:
    """Return the columns that make up the first text: those that were named or trained on, or a subject and a body."""
    given, known, body = reading.options.given, reading.options.known, texts[0]
    if given.text_column:
        return [body, *map(table.require, given.more_text_columns)]
    trained = [name for name in (known.text_column, *known.more_text_columns) if name]
    if len(trained) > 1 and (columns := reading.options.named(table, (), trained)):
        return columns
    columns = [body]
    # A model that was trained on one column is given one. A tagger's offsets must point into a single cell.
    may_join = given.combine and len(trained) != 1 and len(texts) == 1 and reading.options.kind.reads_pairs
    if may_join and (subject := _subject_column(table, reading, body)):
        columns = [subject, body]
    if len(trained) > len(columns):
        reading.tell(
            table,
            f"the model was trained on {' and '.join(map(repr, trained))} as one text, but only "
            f"{' and '.join(map(repr, columns))} is read. To join columns, repeat --text-column.",
            warning=True,
        )
    return columns


def warn_of_other_texts(table: Table, reading: Reading, texts: list[str], labels: list[str]) -> None:
    """Name the columns of text that were passed over on a guess."""
    if _named_texts(table, reading) or reading.options.task.texts:
        return
    rest = other_columns(table, [*texts, *labels, *table.annotated])
    if unread := [column for column in rest if holds_text(table, column) or _is_heading(table, column, texts[0])]:
        flags = " ".join(f"--text-column {shlex.quote(name)}" for name in table.columns if name in (texts[0], *unread))
        reading.tell(
            table,
            f"there is also text in {', '.join(map(repr, unread))}, which is not read. To join it, pass {flags}.",
            warning=True,
        )


def headerless_column(table: Table, reading: Reading, role: str) -> str | None:
    """Return the column that has this role, if the table is a benchmark's official file with no header."""
    roles = reading.options.task.headerless_columns
    return table.columns[roles.index(role)] if not table.has_header and len(table.columns) == len(roles) > 0 else None


def other_columns(table: Table, taken: list[str | None]) -> list[str]:
    """Return the columns that are neither taken nor ids."""
    taken = taken + [table.find(name) for name in (*IDS, *BOOKKEEPING)]
    return [column for column in table.columns if column not in taken and not is_row_index(table, column)]


def _named_texts(table: Table, reading: Reading) -> list[str]:
    given, known = reading.options.given, reading.options.known
    chosen = reading.options.named(
        table, (given.text_column, given.pair_column), (known.text_column, known.pair_column)
    )
    lacks_a_part = known.more_text_columns and not reading.options.named(table, (), known.more_text_columns)
    return [] if lacks_a_part and not given.text_column else chosen


def _texts_among(table: Table, columns: list[str], has_label: bool) -> list[str]:
    """Return those that hold prose or, failing that, phrases. Dates or codes are the text only as a last resort."""
    strings = [column for column in columns if any(isinstance(cell, str) for cell in table.sample(column))]
    worded = [column for column in strings if not is_stamp(table, column)]
    if len(worded) == 1 and (has_label or len(strings) == 1):
        return worded
    phrases = [column for column in worded if mostly(table, column, lambda cell: " " in cell)]
    prose = [column for column in columns if is_prose(table, column)]
    return [column for column in prose if column in worded] or phrases or prose


def _heads(column: str, body: str) -> bool:
    """Return whether a column is named as the heading of `body` would be: `Subject`, or `Review title`."""
    first, *rest = words_of(column) or [""]
    is_qualified = first in (*words_of(body)[:1], "email", "mail", "ticket", "issue", "case", "post")
    return fold(column) in HEADINGS or (is_qualified and "".join(rest) in HEADINGS)


def _is_heading(table: Table, column: str, body: str) -> bool:
    return _heads(column, body) and mostly(table, column, lambda cell: any(map(str.isalpha, cell)))


def _subject_column(table: Table, reading: Reading, body: str) -> str | None:
    """Return the heading of `body`. A column named `subject` may also hold the labels, such as Maths and History."""
    labels = reading.options.given.label_columns or reading.options.known.label_columns
    rest = other_columns(table, [body, *map(table.find, labels), *table.annotated])
    headings = [column for column in rest if _is_heading(table, column, body)]
    has_label = not reading.options.labelled or bool(labels or table.annotated or table.find("label", "labels"))
    if not has_label and rest == headings:  # so one of them is the label, unless the table has none
        return next((column for column in headings if holds_text(table, column)), None)
    texts = [each for each in headings if is_varied(table, each) or has_words(table, each, 2 if has_label else 3)]
    return texts[0] if texts else None
