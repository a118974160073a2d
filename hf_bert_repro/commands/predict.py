"""`predict` applies a model to new text. The task follows from the head that the model holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.opening import open_for_predicting
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.io.tables.memory import container
from hf_bert_repro.io.writing import check_table
from hf_bert_repro.locate import StrPath
from hf_bert_repro.prediction.predicting import Given, Heads
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.inputs import Item, as_items, from_items, from_rows, read_inputs
from hf_bert_repro.tasks.data.joining import join_predictions
from hf_bert_repro.tasks.data.label_types import with_typed_labels
from hf_bert_repro.tasks.data.predictions import with_id
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.encoding.encoder import warn_of_unreadable
from hf_bert_repro.tasks.examples import Prediction

_NO_FLAGS = DataFlags().settings()
_CHUNK_CHARACTERS = 200_000
_FEW_TEXTS = 32


class Predictor:
    """A model that stays loaded between calls. Calls take what `predict` takes, and stream what it returns.

    `top_k` is the number of labels to rank, or of candidates for a mask or an answer. A question-answering model
    abstains where its `null_margin` exceeds `null_threshold`; by default, that is the one tuned in fine-tuning.
    The `precision` `auto` is fp32 on a CPU, and bf16 or fp16 on a GPU. `device` is a name such as `cpu` or `cuda:1`.

    Several threads can use one predictor at once, and each gets what it would get alone.
    """

    _is_brief = False

    @on_device
    def __init__(
        self,
        model: StrPath,
        *,
        top_k: int | None = None,
        null_threshold: float | None = None,
        batch_size: int = BATCH_SIZE,
        max_length: int | None = None,
        allow_pickle: bool = False,
        precision: Precision = "auto",
        device: str | None = None,
    ) -> None:
        stored = open_for_predicting(model, allow_pickle, precision, is_brief=self._is_brief)
        self._task = stored.task or TASKS["classify"]  # the pre-training heads read texts and pairs too
        self._settings = stored.settings(stored.task, max_length, top_k=top_k, null_threshold=null_threshold)
        self._heads = Heads(stored, self._settings, top_k, batch_size, _CHUNK_CHARACTERS, precision)

    def __call__(
        self,
        texts: Item | Iterable[Item] | None = None,
        *,
        input: Data | None = None,
        pair: str | None = None,
        question: str | Sequence[str] | None = None,
        context: str | None = None,
        choices: Sequence[str] | None = None,
        text_column: str | Sequence[str] | None = None,
        pair_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        inputs, _ = self._read(
            texts, input, pair, question, context, choices, text_column, pair_column, encoding, sheet
        )
        return self._stream(inputs)

    def write(self, output: StrPath, texts: Item | Iterable[Item] | None = None, **arguments: Any) -> dict[str, Any]:
        """Write the input's own rows and columns to `output`, with the predictions beside them, and return a summary.

        `output` ends in .csv, .tsv, .xlsx, .parquet or .jsonl. A file that exists is replaced only if it is an
        unchanged output. The other arguments are those of a call. If it is stopped, the same call resumes.
        """
        source = arguments.get("input")
        check_table(Path(output))
        target = claim_file(output, [] if source is None else [local_origin(source)])
        return self._heads.write(target, *self._read(texts, **arguments))

    def frame(
        self, frame: Any, *, text_column: str | Sequence[str] | None = None, pair_column: str | None = None
    ) -> Any:
        """Return a new pandas DataFrame with the index and columns of `frame`, then those that `write` would add.

        The labels have the type of those that the model was trained on.
        """
        if container(frame) not in ("DataFrame", "Series"):
            raise UserError(f"`frame` takes a pandas DataFrame or Series, not a {type(frame).__name__}.")
        import pandas

        inputs, _ = self._read(input=frame, text_column=text_column, pair_column=pair_column)
        chunks = self._heads.chunks(example for _, example in inputs)
        counts: Counter[str] = Counter()
        found = [each for chunk in chunks for each in self._heads.predict(chunk, counts, as_cells=True)]
        warn_of_unreadable(counts["unreadable"])
        found = [with_typed_labels(each, self._settings.data) for each in found]
        if len(found) != len(frame):
            raise UserError(
                "This frame's rows are not one example each. Pass it as `input`, for a list of predictions."
            )
        frame = pandas.DataFrame(frame)
        rows = list(join_predictions([{}] * len(found), found, map(str, frame.columns)))
        added = pandas.DataFrame(rows, index=frame.index)
        for name in added.columns:  # pandas would otherwise make floats of integers that have a gap
            cells = [row.get(name) for row in rows]
            if set(map(type, cells)) in ({int, type(None)}, {bool, type(None)}):
                added[name] = pandas.array(cells)
        return pandas.concat([frame, added], axis=1)

    def _read(
        self,
        texts: Item | Iterable[Item] | None = None,
        input: Data | None = None,
        pair: str | None = None,
        question: str | Sequence[str] | None = None,
        context: str | None = None,
        choices: Sequence[str] | None = None,
        text_column: str | Sequence[str] | None = None,
        pair_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> tuple[Iterable[Given], Reading]:
        if (texts is not None) + (input is not None) + (question is not None) != 1:
            raise UserError("Give one of these: texts, --input FILE, or --question with --context.")
        options = [] if choices is None else list(as_items(choices))
        if (question is None) != (context is None) or (texts is None and (pair is not None or options)):
            raise UserError("--question goes with --context, and --pair and --choice go with a text.")
        given = _NO_FLAGS  # checking flags takes longer than a tiny model does
        if text_column or pair_column or encoding or sheet is not None:
            given = DataFlags(text_column, pair_column, encoding=encoding, sheet=sheet).settings()
        reading = Reading(ReadOptions(self._task, given, self._settings.data, labelled=False, missing_is_blank=True))
        if input is not None:
            examples = read_inputs(input, reading)
        elif question is not None:
            examples = from_items(({"question": each, "context": context} for each in as_items(question)), self._task)
        elif pair is not None or options:
            items = ({"text": text, "text_pair": pair, "choices": options or None} for text in as_items(texts))
            examples = from_items(items, self._task)
        else:
            return from_rows(as_items(texts), reading), reading
        return ((None, example) for example in examples), reading

    def _stream(self, inputs: Iterable[Given]) -> Iterator[Prediction]:
        for chunk in self._heads.chunks(example for _, example in inputs):
            counts: Counter[str] = Counter()
            found = self._heads.predict(chunk, counts)
            warn_of_unreadable(counts["unreadable"])  # before they are yielded, as the caller may take only the first
            yield from map(with_id, chunk, found)


class _BriefPredictor(Predictor):
    """A predictor for one call on a few texts, in which loading is nearly all of the time."""

    _is_brief = True


@on_device
def predict(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    output: StrPath | None = None,
    pair: str | None = None,
    question: str | Sequence[str] | None = None,
    context: str | None = None,
    choices: Sequence[str] | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    top_k: int | None = None,
    null_threshold: float | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "auto",
    device: str | None = None,
) -> Any:
    """Return one prediction for each input, in order. Offsets count characters of the text as it was given.

        predict("runs/reviews", ["Superb.", "Never again."])
        predict("runs/squad", question="Who wrote it?", context="Ada wrote it in 1843.")

    `texts` is one text, or many: texts, pairs of texts, or mappings with the columns that the model was trained on or
    the fields that `inspect` gives. `input` is a file or a table in memory instead. With `output` (.csv, .tsv, .xlsx,
    .parquet or .jsonl), they are written there beside the input's own columns, and a summary is returned. Several
    names as `text_column` are read as one text, and `sheet` names the sheet of a workbook.

    To load the model once for many calls, to stream, or for a DataFrame, use `Predictor`.
    """
    given = texts if question is None else question
    is_brief = isinstance(given, str) or (isinstance(given, list | tuple) and len(given) <= _FEW_TEXTS)
    predictor = (_BriefPredictor if is_brief else Predictor)(
        model,
        top_k=top_k,
        null_threshold=null_threshold,
        batch_size=batch_size,
        max_length=max_length,
        allow_pickle=allow_pickle,
        precision=precision,
    )
    inputs: dict[str, Any] = {
        "input": input,
        "pair": pair,
        "question": question,
        "context": context,
        "choices": choices,
    }
    inputs |= {"text_column": text_column, "pair_column": pair_column, "encoding": encoding, "sheet": sheet}
    return list(predictor(texts, **inputs)) if output is None else predictor.write(output, texts, **inputs)
