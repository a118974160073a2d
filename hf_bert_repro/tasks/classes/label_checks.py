"""Warn of labels that are read as they stand, but may not mean what they seem to."""

from hf_bert_repro.console import warn
from hf_bert_repro.io.tables.numbers import possible_values
from hf_bert_repro.tasks.data.splits import Split


def warn_of_odd_classes(split: Split) -> None:
    counts, rows = split.label_counts(), len(split.examples)
    if split.multi_label:
        if max(map(len, split.golds)) == 1 and (none := split.golds.count(())):
            warn(
                f"No row of {split.location} has several labels, but {none:,} have none, so each label is learnt as a "
                "yes or a no. If those rows are only not labelled yet, remove them."
            )
        return
    joined = ((name, mark) for name in counts for mark in "|;,#+&/\n" if mark in name.strip(mark))
    if found := next((each for each in joined if {p.strip() for p in each[0].split(each[1])} & counts.keys()), None):
        warn(f"{found[0]!r} is read as one label. If it lists several, pass --label-separator {found[1]!r}.")
    elif not split.found.label_order and (len(counts) > max(20, rows / 2) or len(counts) == rows > 5):
        column = ", ".join(map(repr, split.columns.label_columns))
        remedy = f"The column {column} seems to hold texts or ids. Name the column of classes with --label-column."
        if all(map(possible_values, counts)):
            remedy = "For numbers, use the task regress."
        warn(f"There are {len(counts):,} labels for {rows:,} rows. {remedy}")
    # In the scale -1, 0, 1 it is a class like the others, and so is seldom rare.
    numbered = "0" in counts and all(name.isdecimal() for name in counts if name != "-1")
    rare = len(counts) > 2 and 4 * counts["-1"] <= max(counts.values())
    for mark in ("-", "-1") if numbered and ("2" in counts or rare) else ("-",):
        if counts[mark]:
            warn(
                f"The label {mark} is read as a class, in {counts[mark]:,} of the rows of {split.location}. "
                "If it marks rows that have no label, as in SNLI, remove them."
            )
