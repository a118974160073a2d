"""Apply a model's heads to a stream of examples, and write the results beside the user's rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.io.disk import writing
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.writing import GRIDS, check_table, choose_writer, write_table
from hf_bert_repro.io.writing.spool import Spool, as_cell
from hf_bert_repro.prediction.pretrained_heads import NEXT_SENTENCE_LABELS, MaskHead, NextSentenceHead
from hf_bert_repro.prediction.resuming import PredictionCache
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tasks.data.joining import Record, join_predictions, keeps_nesting, own_table, with_gaps
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.encoding.decoder import without_values
from hf_bert_repro.tasks.encoding.encoder import warn_of_unreadable
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example, Prediction

Given = tuple[Record | None, Example]
"""An input is a pair: the mapping that the example was made from, if there was one, and the example."""


class Heads:
    """A model's heads. Single texts go to the first and pairs to the last, which differ only in a pre-trained BERT.

    Threads can share it, since nothing that a prediction depends on changes after it is made.
    """

    def __init__(
        self,
        model: Model,
        settings: HeadSettings,
        top_k: int | None,
        batch_size: int,
        characters: int,
        precision: Precision,
    ) -> None:
        self._model, self._top_k, self._characters = model, top_k, characters
        self._precision = precision
        self._runtime = model.runtime(precision)
        network = self._runtime.place(model.network())
        heads = [model.head(settings)] if model.task else _pretraining_heads(model, settings)
        self._routes = [Inference(network, replace(head, top_k=top_k), self._runtime, batch_size) for head in heads]
        # A table has only the best label, unless more were asked for.
        self._table_routes = [replace(each, head=replace(each.head, top_k=top_k or 1)) for each in self._routes]
        self._warned_of_emoji = False
        # A probability takes memory as a few characters do, so many labels make for fewer examples in a chunk.
        self._overhead = 20 + len(heads[0].labels) // 4

    def chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        return in_chunks(examples, self._characters, self._overhead)

    def predict(self, chunk: Sequence[Example], counts: Counter[str], *, as_cells: bool = False) -> list[Prediction]:
        """Return a prediction for each example, and add those that it cannot read to the caller's `counts`."""
        routes = self._table_routes if as_cells else self._routes
        are_pairs = [example.text_pair is not None for example in chunk]
        if len(set(are_pairs)) == 1:
            predictions = self._predict_alike(routes[-1 if are_pairs[0] else 0], chunk, counts, as_cells)
        else:
            found = {
                pairs: iter(self._predict_alike(routes[-1 if pairs else 0], alike, counts, as_cells))
                for pairs in (False, True)
                if (alike := [example for example, is_pair in zip(chunk, are_pairs, strict=True) if is_pair == pairs])
            }
            predictions = [next(found[is_pair]) for is_pair in are_pairs]
        if not self._model.task and (unmasked := sum(each.get("masks") == [] for each in predictions)):
            warn(f"This model is not fine-tuned, so it fills masks, and {unmasked:,} of the texts have no [MASK].")
        return predictions

    def _predict_alike(
        self, inference: Inference, examples: Sequence[Example], counts: Counter[str], as_cells: bool
    ) -> list[Prediction]:
        """Predict for examples that are all pairs, or all not."""
        head = inference.head
        head.check(examples[0])
        doubtful = head.doubtful(examples)
        if doubtful and not self._warned_of_emoji and head.warn_of_emoji(examples):
            self._warned_of_emoji = True
        predictions = inference.run(examples)
        empty = [examples[place] for place in doubtful if predictions[place] == head.emptied(predictions[place])]
        counts["unreadable"] += sum(head.unreadable(empty)) if empty else 0
        predictions = list(map(head.cells, predictions)) if as_cells else predictions
        for place in doubtful:
            if examples[place].is_blank:  # It does not even get the empty answer that scoring takes for abstaining.
                predictions[place] = without_values(predictions[place])
        return predictions

    def write(self, target: Path, inputs: Iterable[Given], reading: Reading) -> dict[str, Any]:
        """Write the rows with their predictions. All are read and checked before the model runs, and wait on disk."""
        is_main, as_cells = self._runtime.is_main, not keeps_nesting(target)
        counts: Counter[str] = Counter()
        with writing(target), TemporaryFile(dir=target.parent) as examples, TemporaryFile(dir=target.parent) as rows:
            spool = Spool(examples, ((as_cell(row), example) for row, example in inputs))
            if table := own_table(reading.found.table, spool.count):
                own = Spool(rows, (as_cell(row.values) for row in table))
            else:
                own = Spool(rows, (row or example.as_row() for row, example in spool))
            check_table(target, own)
            writer = choose_writer(target, table) if is_main else None
            columns = dict.fromkeys(table.columns if table else ()) | {name: None for row in own for name in row}
            cache = PredictionCache(target, self._model.fingerprint(), self._routes, self._top_k, self._precision)
            with cache.claimed(), progress_bar("Predicting" if is_main else None) as show:
                predict = partial(self.predict, counts=counts, as_cells=as_cells)
                found = cache.predictions(self.chunks(example for _, example in spool), predict)
                joined: Iterable[Record] = join_predictions(own, _counted(found, spool.count, show), columns)
                if table and target.suffix.lower() in GRIDS:
                    joined = with_gaps(table, joined)
                if is_main:
                    write_table(target, joined, list(columns), writer)
                else:
                    sum(1 for _ in joined)  # every process takes its share of each batch
            blank = sum(example.is_blank for _, example in spool)
        warn_of_unreadable(counts["unreadable"])
        if blank:
            warn(f"Rows with a blank text, which get no prediction: {blank:,}.")
        return {"output": printable(target), "rows": spool.count, "blank": blank}


def _pretraining_heads(model: Model, settings: HeadSettings) -> list[Head]:
    if model.architecture == "BertModel":
        raise UserError(f"{model.name} has no trained head, so it cannot predict. Fine-tune it, or use `embed`.")
    if (getattr(model.config, "bert_variant", None) or {}).get("left_to_right"):
        raise UserError(f"{model.name} reads from left to right, so it cannot fill masks. Fine-tune it first.")
    vocabulary, heads = Vocabulary.of(model.tokenizer()), list[Head]()
    if model.architecture != NextSentenceHead.model_class:
        heads.append(MaskHead(vocabulary, settings))
    if model.architecture != MaskHead.model_class:
        heads.append(NextSentenceHead(vocabulary, settings, NEXT_SENTENCE_LABELS))
    return heads


def _counted(found: Iterable[Prediction], total: int, show: Callable[[float, str], None]) -> Iterator[Prediction]:
    for done, prediction in enumerate(found, 1):
        show(done / total, "")
        yield prediction
