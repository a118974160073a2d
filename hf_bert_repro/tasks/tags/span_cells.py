"""Find the spans in a table's cells, in the shapes that annotation tools and data sets give them."""

import re
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.names import TAGS, WORDS
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.offsets import Span

_COLUMNS = ("entities", "ents", "spans", "label", "labels", "annotations", "annotation")
_STARTS = ("start", "start_offset", "start_char", "startOffset", "start_idx", "begin", "start_pos", "start_index")
_ENDS = ("end", "end_offset", "end_char", "endOffset", "end_idx", "end_pos", "end_index", "stop")
_PAIRS = ("offsets", "offset", "span", "pos", "position", "char_span")  # these keys hold both offsets
_TYPES = ("label", "labels", "type", "entity_type", "entity_group", "label_type", "category", "class", "tag", "entity")
_QUOTES = ("entity", "mention", "word", "entity_text", "span", "span_text", "surface", "quote", "value", "name")
_OFFSET = re.compile(r"-?[0-9]{1,12}(\.0)?")
# A model's guesses and rejected spans stand beside the labels in many exports.
_NO_LABELS = re.compile(r"(?<![a-z])(suggest|predict|preds?(?![a-z])|incorrect)", re.IGNORECASE)

_Entry = dict[str, Any]


def span_columns(table: Table, reading: Reading) -> list[str]:
    """Return the column of spans or, where each row is one span, those of its start, its end and its type.

    A table of tagged words has none.
    """
    named = reading.options.named(table, reading.options.given.label_columns, reading.options.known.label_columns)
    tags = None if named or not table.find(*WORDS) else table.find(*TAGS)
    undecided = named[:1] or [column for column in table.columns if not _NO_LABELS.search(column)]
    found, empty = [], set()
    for row in table:
        for column in list(undecided):
            if entries := _entries(cell := structure_of(row.values[column])):
                if _is_span(entries[0], row.where):
                    found.append(column)
            elif isinstance(cell, list) or cell == {}:
                empty.add(column)
            if entries or (cell and not isinstance(cell, dict)):
                undecided.remove(column)
        if not undecided or (tags and tags not in (*undecided, *found)):
            break
    if tags and tags not in (*undecided, *found):
        return []
    if len(found) > 1:
        raise UserError(f"{table.name} has spans in the columns {', '.join(found)}. Name one with --label-column.")
    if found := found or [name for name in (*named, *_COLUMNS) if name in empty and name in undecided]:
        return found[:1]
    parts = [table.find(*_STARTS), table.find(*_ENDS), table.find(*named, *_TYPES)]
    return [part for part in parts if part] if all(parts) and not table.find(*WORDS) else []


def spans_in(row: Row, columns: list[str], text: str, quote_key: str | None = None) -> list[Span]:
    """Return a row's spans with their offsets as they are written. `columns` comes from `span_columns`.

    `quote_key` names a key of the file's own that holds each span's text.
    """
    spans = []
    for entry in _row_entries(row, columns):
        if not _is_span(entry, row.where):
            raise UserError(f'{row.where}: {repr(entry)[:80]} is not a span such as [0, 4, "PER"]. Correct it.')
        fields = _fields(entry)
        start, end = (int(float(fields[_key(fields, names)])) for names in (_STARTS, _ENDS))
        kinds = fields.pop(_key(fields, _TYPES))
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            if (name := name_of(kind, row.where)) is None:
                raise UserError(f"{row.where}: the span from {start} to {end} has no label. Give it one.")
            quote = fields.get(quote_key or "")
            if not (isinstance(quote, str) and quote.strip()):
                quote = _quote(fields, text, end - start)
            spans.append(Span(start, end, name, quote))
    return spans


def quoting_keys(row: Row, columns: list[str], text: str) -> list[str]:
    """Return, for each of a row's spans, the keys of unknown meaning whose values are parts of the text."""
    return [
        key
        for entry in _row_entries(row, columns)
        for key, value in _fields(entry).items()
        if key not in ("text", *_STARTS, *_ENDS) and isinstance(value, str) and value.strip() and value in text
    ]


def _row_entries(row: Row, columns: list[str]) -> list[Any]:
    if len(columns) == 1:
        cell = structure_of(row.values[columns[0]])
        return _entries(cell) if isinstance(cell, list | dict) else list(filter(None, [cell]))
    start, end, kind = (row.values[column] for column in columns)
    others = {name: cell for name, cell in row.values.items() if name not in (*columns, "text", *_PAIRS)}
    return [] if name_of(start, row.where) is None else [others | {"start": start, "end": end, "label": kind}]


def _entries(cell: Any) -> list[Any]:
    """Return an entry for each span, however the cell groups them."""
    if isinstance(cell, dict):
        groups = {name: group for name, group in cell.items() if not _NO_LABELS.search(str(name))}
        starts, ends = (groups.get(_key(groups, names)) for names in (_STARTS, _ENDS))
        if isinstance(starts, list) and isinstance(ends, list):  # `datasets` keeps a list for each field
            lists = {name: group for name, group in groups.items() if isinstance(group, list)}
            return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=False)]
        return [entry for name, group in groups.items() for entry in _named_group(name, group)]
    entries = []
    for entry in cell if isinstance(cell, list) else ():
        if isinstance(entry, dict) and isinstance(points := entry.get("points"), list):  # DataTurks
            entries += [entry | point if isinstance(point, dict) else entry for point in points]
        else:
            entries.append(entry)
    return entries


def _named_group(name: str, group: Any) -> list[Any]:
    """Return the spans under a name. It is their type if they have none, as in CLUENER's `{type: {text: places}}`."""
    by_quote = group.items() if isinstance(group, dict) else [(None, group)]
    return [
        {"start": entry[0], "end": entry[1], "label": name, "text": quote} if _is_pair(entry) else entry
        for quote, entries in by_quote
        for entry in (_entries(entries) if isinstance(entries, list) else ())
    ]


def _is_pair(entry: object) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and all(type(each) is int for each in entry)


def _fields(entry: Any) -> _Entry:
    if isinstance(entry, dict):
        pair = entry.get(_key(entry, _PAIRS))
        return {"start": pair[0], "end": pair[1]} | entry if pair and _is_pair(pair) else dict(entry)
    if not isinstance(entry, list | tuple) or len(entry) < 3:
        return {}
    # In an array, numbers in quotes are more likely words.
    if not isinstance(entry[0], str) and not isinstance(entry[1], str):
        return dict(zip(("start", "end", "label", "mention"), entry, strict=False))
    if isinstance(entry[0], str) and _is_pair(entry[1:3]):
        return dict(zip(("label", "start", "end", "mention"), entry, strict=False))
    return {}


def _key(fields: _Entry, names: tuple[str, ...]) -> str:
    return next((name for name in names if fields.get(name) is not None), "")


def _is_span(entry: Any, where: str) -> bool:
    fields = _fields(entry)
    if "startOffset" in fields and isinstance(fields.get("start"), str) and fields["start"].startswith("/"):
        raise UserError(
            f"{where}: its spans are XPaths into HTML, as Label Studio's HyperText tag makes them, and not offsets "
            "into a text. Label the plain text with the Text tag, or give each row a `text` and offsets into it."
        )
    offsets = (str(fields.get(_key(fields, names))) for names in (_STARTS, _ENDS))
    return all(map(_OFFSET.fullmatch, offsets)) and bool(_key(fields, _TYPES))


def _quote(fields: _Entry, text: str, length: int) -> str | None:
    """Return the span's own text. Keys other than `text` can also hold a code or a synonym, so they are checked."""
    if isinstance(quote := fields.get("text"), str):
        return quote
    for name in _QUOTES:
        if not isinstance(quote := fields.get(name), str) or not quote.strip() or quote not in text:
            continue
        if name not in ("value", "name") or abs(len(quote) - length) <= 1:
            return quote
    return None
