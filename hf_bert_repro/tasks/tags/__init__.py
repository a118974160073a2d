"""This kind of task tags every word, with named entities or with parts of speech."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile
from hf_bert_repro.io.tables import Origin, open_table, table_format
from hf_bert_repro.tasks.data.inputs import Fields
from hf_bert_repro.tasks.data.predictions import align
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Prediction, text_key
from hf_bert_repro.tasks.formats.own_predictions import prediction_columns
from hf_bert_repro.tasks.labels import Labelled
from hf_bert_repro.tasks.metrics.baselines import TRIVIAL, Baseline
from hf_bert_repro.tasks.metrics.intervals import Interval
from hf_bert_repro.tasks.tags import baselines
from hf_bert_repro.tasks.tags.distillation_targets import TagTargets
from hf_bert_repro.tasks.tags.head import TagHead
from hf_bert_repro.tasks.tags.read import holds_words, read_sentences, saved_tags
from hf_bert_repro.tasks.tags.review import TagReviewer
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, entity_types, find_entities, marks_entities
from hf_bert_repro.tasks.tags.score import score_tags, tags_interval
from hf_bert_repro.tasks.tags.sentence import Sentence


class Tags(Labelled):
    head = TagHead
    reviewer = TagReviewer
    distillation_targets = TagTargets
    field = "tags"
    reads_pairs = False
    read = staticmethod(read_sentences)

    def read_inputs(self, source: Origin, reading: Reading) -> Iterator[Example]:
        return read_sentences(source, reading) if holds_words(source, reading) else super().read_inputs(source, reading)

    def example_of(self, fields: Fields) -> Example:
        fields.require_plain()
        return (
            Sentence(fields.texts("tokens"), id=fields.id) if "tokens" in fields.names else super().example_of(fields)
        )

    def settle(self, split: Split) -> None:
        """Report words that nobody annotated, and copies of a text that disagree."""
        as_entities = marks_entities(split.label_counts())
        first_tags: dict[Hashable, Hashable] = {}
        for number, example in enumerate(split.examples, 1):
            if not example.tags:
                continue
            where, words = f"{split.location}, example {number}", example.tokens
            if as_entities and UNKNOWN in example.tags:
                what = f"Examples with words that are tagged {UNKNOWN} for unknown, and are neither trained nor scored"
                split.found.note("unknown_tags", what, where)
            elif example.document is None or example.source is not None:  # a document can change a sentence's meaning
                found = find_entities(example.tags) if as_entities else ()
                tags = tuple((kind, text_key("".join(words[start:stop]))) for kind, start, stop in found)
                if first_tags.setdefault(example.key, tags) != tags:
                    what = "Examples that repeat an earlier text with other entities, and are kept"
                    split.found.note("conflicting_copies", what, where)

    def describe(self, split: Split) -> dict[str, Any]:
        facts = {"words": sum(len(example.tokens) for example in split.examples), "documents": len(split.documents)}
        if not split.golds or not marks_entities(split.label_counts()):
            return facts | super().describe(split)
        types = Counter(entity.type for tags in split.golds for entity in find_entities(tags))
        return facts | {"entities": types.total()} | ({"labels": dict(types.most_common())} if types else {})

    def label_order(self, split: Split) -> list[str]:
        if not marks_entities(tags := split.label_counts()):
            return super().label_order(split)
        return [OUTSIDE, *(f"{prefix}-{kind}" for kind in entity_types(tags) for prefix in "BI")]

    def comparable(self, have: set[str], need: set[str]) -> tuple[set[str], set[str]]:
        return (set(entity_types(have)), set(entity_types(need))) if marks_entities(need) else (have, need)

    def check_labels(self, split: Split) -> None:
        super().check_labels(split)
        if (tags := split.label_counts()) and all(tag.isdecimal() for tag in tags):
            warn(
                f"The tags of {split.location} are numbers, so words are scored and not entities. Use tags like B-PER."
            )
        elif tags and not marks_entities(tags) and (most := tags.most_common(1)[0])[1] > tags.total() / 2:
            warn(
                f"Most words of {split.location} have the tag {most[0]!r}, and words are scored, not entities. "
                "If it marks the words outside entities, write O for it."
            )

    def main_metric(self, split: Split) -> str:
        return "f1" if marks_entities(split.label_counts()) else "accuracy"

    def interval(self, split: Split, predictions: Sequence[Prediction]) -> Interval:
        return tags_interval(self.predicted(predictions), split.golds)

    def baselines(self) -> dict[str, Baseline]:
        return {TRIVIAL: baselines.commonest, "lookup": baselines.lookup}

    def outcomes(self, predictions: Sequence[Prediction]) -> set[str]:
        return {tag for tags in self.predicted(predictions) for tag in tags}

    def score(self, split: Split, predictions: Sequence[Prediction]) -> dict[str, float]:
        return score_tags(self.predicted(predictions), split.golds)

    def read_predictions(self, source: Origin, split: Split) -> list[Prediction]:
        if not isinstance(source, Path) or _is_saved_table(source):
            found = saved_tags(source, split.examples)
        else:
            # In conlleval's files, the predictions follow the gold tags.
            found = [
                {"tags": each.tags or []}
                for each in read_sentences(source, Reading(ReadOptions(split.task)), outermost=False)
            ]
        predictions = align(found, split.examples, source)
        for number, (example, tags) in enumerate(zip(split.examples, self.predicted(predictions), strict=True), 1):
            if len(tags) != len(example.tokens):
                raise UserError(f"{source}, sentence {number} has {len(tags)} tags for {len(example.tokens)} words.")
        return predictions


def _is_saved_table(path: Path) -> bool:
    """Return whether a file has a row of predictions for each sentence, as `predict` writes them."""
    form = table_format(TextFile(path), columnar=True)
    return form == "json" or (form is not None and bool(prediction_columns(open_table(path))))
