"""Hold part of a split out for validation, or deal its rows into folds."""

import random
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from hf_bert_repro.console import notice, warn
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example

_FEWEST_TO_SPARE_ONE = 5  # different texts of a rare class


def hold_out(split: Split, share: float, *, separate_copies: bool = True) -> tuple[Split, Split | None]:
    """Take a stratified part for validation, keeping each context, document or repeated text on one side.

    The choice does not depend on the training seed, so that runs can be compared.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, example in enumerate(split.examples):
        groups[example.group if separate_copies else _exact_group(example)].append(number)
    shuffled = random.Random(0).sample(list(groups.values()), len(groups))
    kind, kept = split.kind, set()
    if kind.stratified:
        shuffled.sort(key=lambda group: split.examples[group[0]].gold)
        # Every class keeps at least one example for training.
        spared = {name: group[0] for group in shuffled for name in kind.labels_in(split.examples[group[0]].gold)}
        kept = set(spared.values())
    eligible = [group for group in shuffled if group[0] not in kept]
    count = min(max(round(share * len(groups)), 2), len(groups) // 2, len(eligible))
    if not share or not count:
        if share:
            warn(f"{split.location} has too few examples to hold any out, so the model will not be scored.")
        return split, None
    held = {number for i in range(count) for number in eligible[(2 * i + 1) * len(eligible) // (2 * count)]}
    if separate_copies:
        for name in kind.rare_labels(split):
            own = [group for group in shuffled if split.examples[group[0]].gold == name]
            if len(own) >= _FEWEST_TO_SPARE_ONE and not any(group[0] in held for group in own):
                held.update(next(group for group in own if group[0] not in kept))
    parts = [[example for i, example in enumerate(split.examples) if (i in held) == side] for side in (False, True)]
    how = ", stratified by label" if kind.stratified else ""
    notice(f"There is no validation file, so {len(held):,} of the {len(split.examples):,} examples are held out{how}.")
    return replace(split, examples=parts[0]), replace(split, name="validation", examples=parts[1], unlabelled=())


def fold_numbers(split: Split, count: int) -> list[int]:
    """Return each example's fold, of at most `count`. Copies of a text, and parts of a document, share a fold.

    The groups are dealt out in order of label. StratifiedGroupKFold would refuse numbers, sets of labels, and classes
    that are all smaller than the fold count.
    """
    firsts: dict[Hashable, Example] = {}
    for example in split.examples:
        firsts.setdefault(example.group, example)
    ordered = random.Random(0).sample(list(firsts.values()), len(firsts))
    if split.kind.stratified:
        ordered.sort(key=lambda example: example.gold)
    numbers = {example.group: number % count for number, example in enumerate(ordered)}
    return [numbers[example.group] for example in split.examples]


def _exact_group(example: Example) -> Hashable:
    """Return the example's document or, if it has none, its context or text exactly as it is written."""
    if example.document is not None:
        return example.document
    if (words := example.words()) is not None:
        return tuple(words)
    return getattr(example, "context", None) or (example.text, example.text_pair)
