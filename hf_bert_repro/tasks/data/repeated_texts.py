"""Handle a text that has several rows with different classes: a table with a row for each label, or a disagreement."""

from collections import defaultdict
from collections.abc import Hashable

from hf_bert_repro.console import notice
from hf_bert_repro.io.tables.names import ANNOTATORS
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Text

# At least this share of texts must have several labels. Mistakes in real data sets reach a few in a hundred.
_LEAST_SHARE = 0.2
_FEWEST_TEXTS = 3


def settle_repeated_texts(split: Split) -> None:
    """Merge the rows of each text if the table has a row for each label. Otherwise count the texts that conflict."""
    by_text: defaultdict[Hashable, list[Text]] = defaultdict(list)
    for example in split.examples:
        if not example.is_blank:
            by_text[example.key].append(example)
    repeated = [rows for rows in by_text.values() if len(rows) > 1]
    differing = [rows for rows in repeated if len({frozenset(_labels(row)) for row in rows}) > 1]
    asked = split.options.given.merge_rows or split.options.known.merge_rows
    if asked or (differing and _has_a_row_for_each_label(split, repeated, differing, len(by_text))):
        _merge(split, repeated)
        return
    for rows in differing:
        what = "Texts with different labels in different rows, which are all kept (data.merge_rows joins them)"
        split.found.note("conflicting_labels", what, (split.found.places or {}).get(id(rows[0]), split.location))


def _labels(example: Text) -> tuple[str, ...]:
    return example.label if isinstance(example.label, tuple) else (example.label,)


def _has_a_row_for_each_label(
    split: Split, repeated: list[list[Text]], differing: list[list[Text]], texts: int
) -> bool:
    """Tell such a table from several people's opinions, which often agree, and from mistakes, which are rare."""
    table = split.found.table
    if not split.options.given.combine or split.multi_label or (table and table.find(*ANNOTATORS)):
        return False
    agreeing = sum(len({row.label for row in rows}) < len(rows) for rows in repeated)
    if agreeing > len(differing) / 10 or len(split.label_counts()) < 3:  # of two classes, one excludes the other
        return False
    share_ids = all(rows[0].id is not None and len({row.id for row in rows}) == 1 for rows in differing)
    return len(differing) >= (_FEWEST_TEXTS if share_ids else max(_FEWEST_TEXTS, _LEAST_SHARE * texts))


def _merge(split: Split, repeated: list[list[Text]]) -> None:
    split.make_multi_label()
    for rows in repeated:
        rows[0].label = tuple(dict.fromkeys(label for row in rows for label in row.label))
    merged, count = {id(row) for rows in repeated for row in rows[1:]}, len(split.examples)
    split.examples = [example for example in split.examples if id(example) not in merged]
    split.found.used["merge_rows"] = True
    notice(
        f"{split.location} has a row for each label of a text, so its {count:,} rows are read as "
        f"{len(split.examples):,} examples that may have several labels."
    )
