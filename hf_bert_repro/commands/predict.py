"""`predict`: apply a model to new text. The task follows from the head that the model holds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hf_bert_repro import model as bert
from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.runs.inference import BATCH_SIZE, Inference, StoredModel, in_chunks
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.examples import Example, Prediction
from hf_bert_repro.tasks.inputs import Item, as_items, from_items, read_inputs
from hf_bert_repro.tasks.predictions import with_id
from hf_bert_repro.tasks.pretrained import NEXT_SENTENCE_LABELS, MaskHead, NextSentenceHead
from hf_bert_repro.tasks.reading import Reading
from hf_bert_repro.training.runtime import Runtime

_CHUNK_CHARACTERS = 200_000


class Predictor:
    """A model that stays loaded between calls. Calls take what `predict` takes, and stream what it returns.

    `top_k` is the number of candidates for a mask or an answer. A question-answering model abstains where its
    `null_margin` exceeds `null_threshold`; by default, that is the one tuned in fine-tuning, if there is one.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        top_k: int | None = None,
        null_threshold: float | None = None,
        batch_size: int = BATCH_SIZE,
        max_length: int | None = None,
        allow_pickle: bool = False,
    ) -> None:
        stored = StoredModel(model, allow_pickle)
        if stored.model_class is bert.BertModel:
            raise UserError(f"{model} has no trained head, so it cannot predict. Fine-tune it, or use `embed`.")
        self._task = stored.task or TASKS["classify"]  # the pre-training heads read texts and pairs too
        self._settings = stored.settings(stored.task, max_length, top_k=top_k, null_threshold=null_threshold)
        runtime = Runtime()
        if stored.task is not None:
            network, head = stored.finetuned(self._settings)
            heads = [head]
        else:
            network, heads = stored.network(), []
            if network.bert.left_to_right:
                raise UserError(f"{model} reads from left to right, so it cannot fill masks. Fine-tune it first.")
            tokenizer = stored.tokenizer()
            if stored.model_class is not bert.BertForNextSentencePrediction:
                heads.append(MaskHead(tokenizer, self._settings))
            if stored.model_class is not bert.BertForMaskedLM:
                heads.append(NextSentenceHead(tokenizer, self._settings, NEXT_SENTENCE_LABELS))
        # Single texts go to the first and pairs to the last, which differ only for a model with both of those heads.
        self._routes = [Inference(network, head, runtime, batch_size) for head in heads]

    def __call__(
        self,
        texts: Item | Iterable[Item] | None = None,
        *,
        input: Data | None = None,
        pair: str | None = None,
        question: str | Sequence[str] | None = None,
        context: str | None = None,
        choices: Sequence[str] | None = None,
        text_column: str | None = None,
        pair_column: str | None = None,
        encoding: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        if sum(source is not None for source in (texts, input, question)) != 1:
            raise UserError("Give one of these: texts, --input FILE, or --question with --context.")
        options = [] if choices is None else list(as_items(choices))
        if (question is None) != (context is None) or (texts is None and (pair is not None or options)):
            raise UserError("--question goes with --context, and --pair and --choice go with a text.")
        if input is not None:
            given = DataFlags(text_column, pair_column, encoding=encoding).settings()
            return self._stream(read_inputs(input, Reading(self._task, given, self._settings.data, labelled=False)))
        items = as_items(texts if question is None else question)
        if question is not None:
            items = ({"question": each, "context": context} for each in items)
        elif pair is not None or options:
            items = ({"text": text, "text_pair": pair, "choices": options or None} for text in items)
        return self._stream(from_items(items, self._task))

    def _stream(self, examples: Iterable[Example]) -> Iterator[Prediction]:
        for chunk in in_chunks(examples, _CHUNK_CHARACTERS):
            routes = [self._route(example) for example in chunk]
            answers = {}
            for inference in self._routes:
                if mine := [example for example, route in zip(chunk, routes, strict=True) if route is inference]:
                    answers[id(inference)] = iter(inference.run(mine))
            predictions = [next(answers[id(route)]) for route in routes]
            if unmasked := sum(prediction.get("masks") == [] for prediction in predictions):
                warn(f"This model is not fine-tuned, so it fills masks, and {unmasked:,} of the texts have no [MASK].")
            yield from map(with_id, chunk, predictions)

    def _route(self, example: Example) -> Inference:
        inference = self._routes[0 if example.text_pair is None else -1]
        inference.head.check(example)
        return inference


def predict(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    pair: str | None = None,
    question: str | Sequence[str] | None = None,
    context: str | None = None,
    choices: Sequence[str] | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    encoding: str | None = None,
    top_k: int | None = None,
    null_threshold: float | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
) -> list[dict[str, Any]]:
    """One prediction for each input, in order. Offsets count characters of the text as it was given.

        predict("runs/reviews", ["Superb.", "Never again."])
        predict("runs/squad", question="Who wrote it?", context="Ada wrote it in 1843.")

    `texts` is one text, or many: texts, pairs of texts, or mappings like the rows that `inspect` gives. `input` is a
    file or a table in memory instead. To load the model once for many calls, or to stream, use `Predictor`.
    """
    predictor = Predictor(
        model,
        top_k=top_k,
        null_threshold=null_threshold,
        batch_size=batch_size,
        max_length=max_length,
        allow_pickle=allow_pickle,
    )
    columns = {"text_column": text_column, "pair_column": pair_column, "encoding": encoding}
    return list(
        predictor(texts, input=input, pair=pair, question=question, context=context, choices=choices, **columns)
    )
