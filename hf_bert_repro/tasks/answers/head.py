"""Answer questions with spans of their context, over sliding windows (sections 4.2 and 4.3 of the paper)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import softmax

from hf_bert_repro.batch import Indices
from hf_bert_repro.console import notice, warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.tasks.answers.abstention import has_learnt_to_abstain
from hf_bert_repro.tasks.answers.read import Question
from hf_bert_repro.tasks.answers.score import best_threshold
from hf_bert_repro.tasks.catalogue import Task
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.decoder import Outputs, Predict, ValidationOutputs, rounded
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, SavedConfig, named_outputs
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.encoding.windows import Window, slide
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.metrics.cross_fitting import cross_fitted_predictions
from hf_bert_repro.tasks.words import exact_span

_CANDIDATES = 20  # kept from each window; an answer's score is its share among the best of them


@dataclass(frozen=True, kw_only=True)
class AnswerHead(Head):
    model_class = "BertForQuestionAnswering"
    last_layer = "qa_outputs"
    output_names = ("start_logits", "end_logits")
    default_length = 384
    withholds = True

    tunes_threshold: bool = False  # whether the null threshold is left for validation to choose
    may_abstain: bool = False  # whether it is a model from elsewhere that has yet to show if it can

    @classmethod
    def of_saved(cls, name: str, config: SavedConfig, vocabulary: Vocabulary, settings: HeadSettings) -> Self:
        head = super().of_saved(name, config, vocabulary, settings)
        return replace(head, may_abstain=settings.name is None and settings.task.null_threshold is None)

    def model_config(self) -> dict[str, Any]:
        return named_outputs(["start", "end"])

    def encode(self, examples: Sequence[Question], *, training: bool = False, truncate: bool = False) -> Encoded:
        """Return rows of `[CLS] question [SEP] window [SEP]`. If a window lacks the answer, [CLS] is its target."""
        texts = list(dict.fromkeys(example.context for example in examples))  # many questions share each
        contexts = {
            text: (np.array(encoding.ids, dtype=np.int32), np.array(encoding.offsets, dtype=np.int32).reshape(-1, 2))
            for text, encoding in zip(texts, self._tokenise(texts, offsets=True), strict=True)
        }
        encoded = self._new_rows()
        room = self.settings.max_length - self.vocabulary.template.overhead(2)
        longest = min(self.settings.task.max_question_length, room // 2)
        questions = self._tokenise([example.question for example in examples])
        for number, (example, encoding) in enumerate(zip(examples, questions, strict=True)):
            question = encoding.ids[:longest]
            encoded.truncated += len(encoding) > longest
            ids, offsets = contexts[example.context]
            first_position = 1 + len(question) + len(self.vocabulary.template.middle)
            encoded.notes.append((first_position, offsets))
            span = _gold_pieces(example, offsets)
            if training and example.answers and span is None:
                encoded.left_out += 1  # calling it unanswerable would teach a falsehood
                continue
            for window in slide(len(ids), room - len(question), self.settings.task.window_step):
                start = end = 0
                if span and window.start <= span[0] and span[1] < window.stop:
                    start, end = (piece - window.start + first_position for piece in span)
                targets = {} if example.answers is None else {"start_positions": start, "end_positions": end}
                encoded.add(number, [question, ids[window.start : window.stop].tolist()], window=window, **targets)
        return encoded

    def _needed_texts(self, example: Any) -> Sequence[str]:
        return example.question, example.context

    def emptied(self, prediction: Prediction) -> Prediction:
        return super().emptied(prediction) | {"answer": ""}

    def _report(self, split: Split, encoded: Encoded, cut: str) -> None:
        if not len(encoded):
            raise UserError(
                f"No answer in {split.location} is part of its context, so there is nothing to train on. "
                "Copy each answer from its context, letter for letter. For answers such as yes and no, use classify."
            )
        super()._report(split, encoded, "with the question truncated")
        if encoded.left_out:
            warn(f"Questions left out of training because their answer is not in their context: {encoded.left_out:,}.")

    def probed(self, predict: Predict) -> Self:
        if not self.may_abstain:
            return self
        head = replace(self, may_abstain=False)
        if not has_learnt_to_abstain(predict):
            return head
        notice("This model has learnt to abstain, as on SQuAD 2.0. A higher --null-threshold makes it answer more.")
        return head.with_task_settings(null_threshold=0.0)

    def for_task(self, task: Task) -> Self:
        head = replace(self, may_abstain=False)  # the task says whether it may
        if task.allows_no_answer and self.settings.task.null_threshold is None:
            return replace(head, tunes_threshold=True).with_task_settings(null_threshold=0.0)
        return head

    def tuned(self, validation: ValidationOutputs) -> Self:
        if not self.tunes_threshold:
            return self
        scores = validation.rows.split.score(self._counted_predictions(validation))
        return self.with_task_settings(null_threshold=scores["best_f1_thresh"])

    def cross_fitted_predictions(self, validation: ValidationOutputs) -> list[Prediction]:
        if not self.tunes_threshold:
            return []
        split, found = validation.rows.split, self._counted_predictions(validation)
        spans, margins = list(map(best_span, found)), [each["null_margin"] or 0.0 for each in found]
        golds = split.golds

        def decide(tuning: Indices, held_out: Indices) -> list[Prediction]:
            _, threshold = best_threshold(
                [spans[row] for row in tuning], [margins[row] for row in tuning], [golds[row] for row in tuning]
            )
            return [{"answer": spans[row] if margins[row] <= threshold else ""} for row in held_out]

        return cross_fitted_predictions(split, decide)

    def _counted_predictions(self, validation: ValidationOutputs) -> list[Prediction]:
        rows = validation.rows
        return rows.select(self.predictions(rows.whole.examples, validation.encoded, validation.outputs))

    def decode(self, examples: Sequence[Question], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        predictions = []
        for example, (first, offsets), rows in zip(examples, encoded.notes, encoded.rows_by_owner(), strict=True):
            spans: list[tuple[float, int, int]] = []
            null = np.inf
            for row in rows:
                starts, ends = outputs["start_logits"][row], outputs["end_logits"][row]
                # Windows that lack the answer rightly vote for no answer, so only the least sure one counts.
                null = min(null, float(starts[0] + ends[0]))
                spans += self._best_spans(starts[first:], ends[first:], encoded.windows[row])
            spans = sorted(spans, key=lambda span: -span[0])[: max(_CANDIDATES, self.settings.task.top_k)]
            shares = softmax([score for score, _, _ in spans]) if spans else []
            candidates = []
            for share, (_, first_piece, last_piece) in zip(shares[: self.settings.task.top_k], spans, strict=False):
                start, end = exact_span(example.context, int(offsets[first_piece, 0]), int(offsets[last_piece, 1]))
                candidates.append(_answer(example.context, start, end, share))
            margin = rounded(null - spans[0][0]) if spans else 0.0
            predictions.append(self.choose({"null_margin": margin, "candidates": candidates}))
        return predictions

    def choose(self, prediction: Prediction) -> Prediction:
        """Answer with the best candidate, or with nothing if the null score beats it by more than the threshold."""
        threshold, margin = self.settings.task.null_threshold, prediction["null_margin"]
        rest = {"null_margin": margin, "candidates": prediction["candidates"]}
        if prediction["candidates"] and (threshold is None or margin <= threshold):
            return prediction["candidates"][0] | rest
        return {"answer": "", "start": None, "end": None, "score": None} | rest

    def _best_spans(self, starts: NDArray[Any], ends: NDArray[Any], window: Window) -> Iterator[tuple[float, int, int]]:
        """Yield each span's score, first piece and last piece. A span counts in the window that owns its start."""
        low, high, size = window.own_start - window.start, window.own_stop - window.start, window.stop - window.start
        if low == high:
            return
        longest = min(self.settings.task.max_answer_length, size)
        ends = np.pad(ends[:size], (0, longest - 1), constant_values=-np.inf)
        scores = (starts[low:high, None] + sliding_window_view(ends, longest)[low:high]).ravel()  # [starts × lengths]
        keep = min(max(_CANDIDATES, self.settings.task.top_k), len(scores))
        for flat in np.sort(np.argpartition(-scores, keep - 1)[:keep]).tolist():
            if np.isfinite(scores[flat]):
                first = window.own_start + flat // longest
                yield float(scores[flat]), first, first + flat % longest


def best_span(prediction: Prediction) -> str:
    """Return what the model would answer if it could not abstain."""
    return prediction["candidates"][0]["answer"] if prediction["candidates"] else prediction["answer"]


def _answer(context: str, start: int, end: int, share: float) -> Prediction:
    return {"answer": context[start:end], "start": start, "end": end, "score": rounded(share)}


def _gold_pieces(example: Question, offsets: NDArray[np.int32]) -> tuple[int, int] | None:
    """Return the first and last piece of the first answer that has any."""
    for text, start in example.answers or ():
        if start is not None and (span := pieces_between(start, start + len(text), offsets)):
            return span
    return None


def pieces_between(start: float, end: float, offsets: NDArray[np.int32]) -> tuple[int, int] | None:
    """Return the first and last piece that these characters touch."""
    first = int(np.searchsorted(offsets[:, 1], start, side="right"))
    last = int(np.searchsorted(offsets[:, 0], end, side="left")) - 1
    return (first, last) if first <= last else None
