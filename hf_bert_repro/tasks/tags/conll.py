"""Read CoNLL columns, which have a word on each line, no header, and an empty line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Row, table_format
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, entity_types, is_entity_tag, usual_spellings
from hf_bert_repro.tasks.tags.sentence import Word, as_sentences

_COMMENT = re.compile(r"# ?[\w. ]+ = |# (id|newdoc|newpar)\b")


def is_conll(file: TextFile) -> bool:
    if table_format(file) not in (None, "delimited"):
        return False
    if format_suffix(file.path) in (".conll", ".conllu", ".iob", ".iob2", ".bio"):
        return True
    rows = [cells for line in file.head(4096) if len(cells := line.split()) > 1]
    if sum(row[-1] == OUTSIDE or bool(re.match(r"[BIESM]-", row[-1])) for row in rows) > len(rows) / 2:
        return True
    width = _usual_width(rows)
    alike = [row for row in rows if len(row) == width]  # in Portuguese, O starts sentences too
    return len(alike) > len(rows) / 2 and any(len(set(tags)) > 1 for tags in _tag_columns(alike).values())


def read_conll(file: TextFile, reading: Reading, *, outermost: bool) -> Iterator[Row]:
    """Yield a row for each sentence of a CoNLL file.

    Of two neighbouring columns with the same types of entity, `outermost` takes the first, and not the last.
    """
    if any(line.startswith("#FORMAT=WebAnno") for line in file.head(256)):
        raise UserError(
            f"{file.path} is WebAnno TSV, from INCEpTION or WebAnno, which cannot be read. "
            'Export the documents as "CoNLL 2002" instead.'
        )
    sample = [_cells(line) for line in file.head(1 << 16) if line.strip(" \t") and not line.startswith(("#", "-DOC"))]
    if outside := [cells for cells in sample if cells[-1:] == [OUTSIDE]]:
        narrow = _usual_width(outside)
        sample = [_with_whole_tag(cells, narrow) for cells in sample]
    width = _usual_width(sample)
    universal = format_suffix(file.path) == ".conllu"
    numbered = universal or (width > 2 and _counts_words([cells[0] for cells in sample]))
    chosen = (reading.options.given.text_column, next(iter(reading.options.given.label_columns), None))
    known = (reading.options.known.text_column, next(iter(reading.options.known.label_columns), None))
    if not any(chosen) and {*known} <= {str(number) for number in range(1, width + 1)}:
        chosen = known
    columns = _tag_columns([cells for cells in sample if len(cells) == width])
    tag = _column_number(chosen[1], 4 if universal else _entity_column(columns, outermost) or width, width, file)
    word = _column_number(chosen[0], 1 + numbered + (tag == 1 + numbered), width, file)
    if not chosen[1] and not universal and tag != width and reading.options.labelled:
        message = f"Reading the tags of {file.path} from column {tag} of {width}. --label-column names another."
        tell_once(file.path, "tags in another column", message)
    # A model remembers only numbers that were asked for: the last of two columns is not the second of four.
    record = reading.found.used if any(chosen) else reading.found.details
    record.update(text_column=str(word), label_columns=[str(tag)] if width > 1 else [])

    def is_comment(line: str, cells: list[str]) -> bool:
        if numbered:
            return cells[0] == "#" or (line.startswith("#") and len(cells) != width)
        misfit = cells[0] == "#" and len(cells) not in (1, width) and not is_entity_tag(cells[-1])
        return misfit or bool(_COMMENT.match(line))

    def words() -> Iterator[Word]:
        sentence, document, begun = 0, None, False
        for number, line in enumerate(file.lines(), 1):
            cells, where = _cells(line), Place(f"{file.path}, line {number}")
            starts_document = "-DOCSTART-" in cells[:word]
            if starts_document or not any(map(str.strip, cells)):
                sentence, begun = number, False
                document = (document or 0) + 1 if starts_document else document
                continue
            if (not begun and is_comment(line, cells)) or (universal and not cells[0].isdigit()):
                continue  # a comment, or in CoNLL-U a contraction whose parts follow it
            if len(cells) == width - 1:  # the word is a space, as in files of characters, or nothing at all
                if word == 1 and line[0] in " \t":
                    cells.insert(0, line[0].strip("\t"))
                elif word == width and line[-1] in " \t":
                    cells.append(line[-1].strip("\t"))
            if len(cells := _with_whole_tag(cells, width)) != width:
                raise UserError(
                    f"{where} has {len(cells)} column{'' if len(cells) == 1 else 's'}, but most lines have {width}. "
                    "Give each word its tag, and if words hold spaces, separate the columns with tabs."
                )
            begun = True
            yield Word(where, cells[word - 1], cells[tag - 1].strip() or None, sentence, document)

    yield from as_sentences(words(), tagged=width > 1)
    reading.found.details |= {"format": "conll", "encoding": file.found_encoding or "utf-8"}


def _counts_words(cells: list[str]) -> bool:
    numbers = [value for cell in cells if (value := possible_values(cell).get(".")) is not None]
    steps = [after - before for before, after in pairwise(numbers)]
    return len(numbers) > 0.9 * len(cells) and 2 * steps.count(1) >= max(len(steps), 1)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 2


def _tag_columns(rows: list[list[str]]) -> dict[int, list[str]]:
    """Return the columns that mark entities, by number, with their tags in the usual spelling."""
    columns = {}
    for number, cells in enumerate(zip(*rows, strict=True), 1):
        spellings = usual_spellings(Counter(cells))
        tags = [spellings.get(cell, cell) for cell in cells]
        if sum(map(is_entity_tag, tags)) > len(tags) / 2:
            columns[number] = tags
    return columns


def _entity_column(columns: dict[int, list[str]], outermost: bool) -> int:
    """Return the number of the column to read tags from, or 0 if no column marks entities.

    That is the last, since CoNLL-2003 has phrases before entities. But GermEval's last has only entities inside others,
    so `outermost` steps back from such a column.
    """
    last = max(columns, default=0)
    while outermost and last - 1 in columns:
        outer, inner = ([tag for tag in columns[number] if tag != OUTSIDE] for number in (last - 1, last))
        types = set(entity_types(outer))
        alike = not types.isdisjoint(entity_types(inner)) or not (inner or types & {"NP", "VP", "PP"})
        if not alike or 2 * len(inner) >= len(outer):
            break
        last -= 1
    return last


def _with_whole_tag(cells: list[str], width: int) -> list[str]:
    """Join a last tag whose type has spaces in it, as `B-Person Name`."""
    tag, rest = cells[width - 1 : width], cells[width:]
    if width > 1 and rest and re.match(r"[BIESLU]-.", tag[0]) and not any(map(is_entity_tag, rest)):
        return [*cells[: width - 1], " ".join(tag + rest)]
    return cells


def _cells(line: str) -> list[str]:
    # Not `split()`: a no-break or ideographic space can be a word.
    if "\t" in line.strip(" \t") or line.startswith(" \t"):
        return [cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t")]
    return [cell for cell in line.strip(" \t").split(" ") if cell]


def _column_number(given: str | None, default: int, width: int, file: TextFile) -> int:
    if given is not None and given not in map(str, range(1, width + 1)):
        raise UserError(f"The columns of {file.path} go by number, from 1 to {width}. There is no {given!r}.")
    return min(int(given or default), width)
