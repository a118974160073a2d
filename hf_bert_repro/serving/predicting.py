"""Serve a fine-tuned model: `/predict` as text-embeddings-inference has it, and `/` as `InferenceClient` expects."""

from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from hf_bert_repro.checkpoint.scope import IN_SCOPE, SCORE
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.prediction.predicting import Heads
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.serving.batching import Batcher
from hf_bert_repro.serving.protocol import Body, Options, Refusal, read_inputs, read_options
from hf_bert_repro.serving.service import Route, Service
from hf_bert_repro.tasks.answers.read import Question
from hf_bert_repro.tasks.examples import Example, Prediction, Text

_CHUNK_CHARACTERS = 200_000


class PredictionService(Service):
    """The base class of the services whose results are `predict`'s, in another shape."""

    options: ClassVar[type[Options]]
    fields: ClassVar[tuple[str, str]] = ("text", "text_pair")  # of an input that is given as an object
    candidates: ClassVar[int | None] = None  # the most answers to keep for each question

    def __init__(self, model: Model, settings: HeadSettings, batch_size: int, precision: Precision) -> None:
        super().__init__(model, settings.max_length)
        self.head = model.head(settings)
        self._heads = Heads(model, settings, None, batch_size, _CHUNK_CHARACTERS, precision)
        self.batcher = Batcher(self._predict)
        for parts in (["a"], ["a", "b"]):
            if (example := self.example(parts)) is not None:
                self.batcher.warm_up(example)

    @abstractmethod
    def result(self, prediction: Prediction, options: Any) -> object:
        """Return one input's part of the response."""

    def example(self, parts: list[str]) -> Example | None:
        """Return the example of one text or two, or None if the model does not take that many."""
        example = Text(*parts)
        try:
            self.head.check(example)
        except UserError:
            return None
        return example

    def routes(self) -> dict[str, Route]:
        return {"/": self.root, "/predict": self.predict}

    def model_type(self) -> Body:
        labels = dict(enumerate(self.head.labels))
        return {"classifier": {"id2label": labels, "label2id": {name: number for number, name in labels.items()}}}

    async def predict(self, body: Body) -> object:
        """Answer as TEI does, where a list of strings is one input and a batch is a list of lists."""
        inputs = read_inputs(body)
        if isinstance(inputs, list) and not isinstance(inputs[0], str):
            return await self._results(inputs, body)
        return (await self._results([inputs], body))[0]

    async def root(self, body: Body) -> object:
        """Answer as the Hub's inference API does, where any list is a batch."""
        inputs = read_inputs(body)
        return await self._results(inputs, body) if isinstance(inputs, list) else await self.predict(body)

    async def _results(self, inputs: list[Any], body: Body) -> list[object]:
        options = self._read_options(body)
        return [self.result(each, options) for each in await self.batcher(list(map(self._read, inputs)))]

    def _read_options(self, body: Body) -> Options:
        return read_options(self.options, body)

    def _read(self, given: object) -> Example:
        parts: list[Any] = given if isinstance(given, list) else [given]
        if isinstance(given, dict):
            first, second = map(given.get, self.fields)
            parts = [first] if second is None else [first, second]
        is_text = 1 <= len(parts) <= 2 and all(isinstance(part, str) for part in parts)
        if not is_text or (example := self.example(parts)) is None:
            raise Refusal(422, self.usage())
        return example

    def usage(self) -> str:
        """Return the message for an input of the wrong form."""
        if self.example(["a"]) is None:
            return (
                'This model takes pairs of texts. Send ["a", "b"] to /predict, or several as [["a", "b"], ["c", "d"]].'
            )
        return 'Send a text as "a", and several as [["a"], ["b"]]. On /predict, ["a", "b"] is one pair of texts.'

    def _predict(self, examples: list[Example]) -> list[Prediction]:
        return [each for chunk in self._heads.chunks(examples) for each in self._heads.predict(chunk, Counter())]


class _ClassOptions(Options):
    top_k: PositiveInt | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None
    raw_scores: bool = False


class Classifier(PredictionService):
    task = "text-classification"
    options = _ClassOptions

    @property
    def function(self) -> str:
        """Return the name of the function that turns the model's outputs into its scores."""
        return "sigmoid" if self.head.multi_label else "softmax"

    async def root(self, body: Body) -> object:
        inputs = read_inputs(body)  # `InferenceClient` takes element 0, so even one text is answered as a batch
        return await self._results(inputs if isinstance(inputs, list) else [inputs], body)

    def result(self, prediction: Prediction, options: _ClassOptions) -> object:
        ranking: list[Body] = [{"label": name, "score": share} for name, share in prediction["probabilities"].items()]
        if "labels" in prediction:  # each label has a tuned threshold, which the client does not know
            for entry in ranking:
                entry["applies"] = entry["label"] in prediction["labels"]
        if ranking and prediction[IN_SCOPE] is not None:
            ranking[0] |= {name: prediction[name] for name in (SCORE, IN_SCOPE)}
        return ranking[: options.top_k]

    def _read_options(self, body: Body) -> Options:
        options = read_options(_ClassOptions, body)
        if ("none" if options.raw_scores else options.function_to_apply) not in (None, self.function):
            remedy = "Leave out `raw_scores` and `function_to_apply`."
            raise Refusal(422, f"This model's scores always have the function `{self.function}`. {remedy}")
        return options


class Regressor(Classifier):
    """A model of numbers, which the protocol takes for a classifier with one label."""

    @property
    def function(self) -> str:
        return "none"

    def result(self, prediction: Prediction, options: _ClassOptions) -> object:
        return [] if prediction["value"] is None else [{"label": self.head.labels[0], "score": prediction["value"]}]


class _TagOptions(Options):
    aggregation_strategy: Literal["simple", "first", "average", "max"] = "first"  # all mean whole mentions here
    ignore_labels: list[str] = []  # noqa: RUF012 (pydantic copies it)
    stride: None = None


class Tagger(PredictionService):
    task = "token-classification"
    options = _TagOptions

    def result(self, prediction: Prediction, options: _TagOptions) -> object:
        return [
            {"entity_group": each["type"], "word": each["text"]} | {key: each[key] for key in ("score", "start", "end")}
            for each in prediction["entities" if "entities" in prediction else "words"]
            if each["type"] not in options.ignore_labels
        ]


class _AnswerOptions(Options):
    top_k: PositiveInt = 1
    handle_impossible_answer: bool | None = None
    align_to_words: None = None
    doc_stride: None = None
    max_answer_len: None = None
    max_question_len: None = None
    max_seq_len: None = None


class Answerer(PredictionService):
    task = "question-answering"
    options = _AnswerOptions
    fields = ("question", "context")
    candidates = 20

    def example(self, parts: list[str]) -> Example | None:
        return Question(parts[0], parts[1]) if len(parts) == 2 else None

    def usage(self) -> str:
        return (
            'This model answers questions. Send {"question": "...", "context": "..."} as `inputs`, or a list of them.'
        )

    def model_type(self) -> Body:
        return {"question_answering": {}}

    def result(self, prediction: Prediction, options: _AnswerOptions) -> object:
        """Return the best answer or, with `top_k`, a list. As in transformers, no answer is an empty one at 0."""
        abstains = not prediction["answer"]
        if options.handle_impossible_answer is False:
            abstains = not prediction["candidates"]
        elif options.handle_impossible_answer and self.head.settings.task.null_threshold is None:
            abstains = abstains or prediction["null_margin"] > 0
        answers = prediction["candidates"]
        if abstains:
            answers = [{"answer": "", "start": 0, "end": 0, "score": 0.0}, *answers]
        answers = [each | {"null_margin": prediction["null_margin"]} for each in answers[: options.top_k]]
        return answers if options.top_k > 1 else answers[0]


SERVICES: dict[str, type[PredictionService]] = {
    "classes": Classifier,
    "numbers": Regressor,
    "tags": Tagger,
    "answers": Answerer,
}
