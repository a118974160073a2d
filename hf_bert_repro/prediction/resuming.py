"""Save the predictions of `predict` and `evaluate` as they are made, so that a long job can be stopped and resumed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from hf_bert_repro.console import notice
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.migrations.chunks import OldEvaluation, OldPredictions
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.base import flatten
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.cache import Chunk, OutputCache, resume_path
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.examples import Example, Prediction

_CHUNK_CHARACTERS = 100_000

Predict = Callable[[list[Example]], list[Prediction]]


class PredictionCache:
    """The saved predictions for an input that is too long to hold. Every process calls every method."""

    def __init__(
        self, output: Path, weights: str, heads: Sequence[Inference], top_k: int | None, precision: Precision
    ) -> None:
        path, self._on_main = resume_path(output), heads[0].runtime.on_main
        old = OldPredictions(path, weights, [head.identity() for head in heads], top_k, precision)
        self._cache = OutputCache(path, "prediction", [weights, top_k, precision, *map(_identity, heads)], old)

    def claimed(self) -> AbstractContextManager[None]:
        """Lock the cache until the output is written, and then delete it."""
        return self._cache.claimed(self._on_main)

    def predictions(self, chunks: Iterable[list[Example]], predict: Predict) -> Iterator[Prediction]:
        """Yield a prediction for each example. Only the chunks that no earlier attempt saved go to `predict`."""
        done, resuming = 0, True

        def make(examples: list[Example]) -> Chunk:
            nonlocal resuming
            if resuming and done:
                notice(f"Resuming after {done:,} rows.")
            resuming = False
            return Chunk(predict(examples))

        for number, examples in enumerate(chunks):
            content = [(example.as_row(), example.document) for example in examples]
            yield from self._cache.fetch(number, content, partial(make, examples), self._on_main).values
            done += len(examples)


@contextmanager
def resumable_predictions(
    inference: Inference, splits: Sequence[Split], output: Path, identity: Mapping[str, str]
) -> Iterator[list[list[Prediction]]]:
    """Yield the predictions for each split. What was saved of them is deleted once the caller has written `output`."""
    with ExitStack() as stack:
        results = []
        for split in splits:
            path, own = resume_path(output, split.name), {"data": split.fingerprint(), **identity}
            old = OldEvaluation(path, own | inference.identity())
            cache = OutputCache(path, "evaluation", [own, _identity(inference)], old)
            stack.enter_context(cache.claimed(inference.runtime.on_main))
            results.append(_predict_split(inference, split, cache))
        yield results


def _predict_split(inference: Inference, split: Split, cache: OutputCache) -> list[Prediction]:
    runtime, total, resuming = inference.runtime, len(split.examples), True
    predictions: list[Prediction] = []
    if runtime.on_main(cache.discard_other_work):
        notice("The unfinished evaluation for this --output was of something else. Starting anew.")

    def stop_resuming() -> None:
        nonlocal resuming
        if resuming and predictions:
            notice(f"Resuming after {len(predictions):,} of the {total:,} examples.")
        resuming = False

    def make(examples: list[Example]) -> Chunk:
        stop_resuming()
        return Chunk(inference.run(examples, inference.head.encode(examples, truncate=split.task.truncates)))

    with progress_bar("Evaluating" if runtime.is_main else None) as show:
        for number, examples in enumerate(in_chunks(split.examples, _CHUNK_CHARACTERS)):
            bounds = (len(predictions), len(predictions) + len(examples))  # the cache's identity covers the examples
            predictions += cache.fetch(number, bounds, partial(make, examples), runtime.on_main).values
            show(len(predictions) / total, "")
    stop_resuming()
    return predictions


def _identity(inference: Inference) -> dict[str, object]:
    """Return what predictions depend on beside the weights, in a form that a new setting's default does not change.

    How the files were read does not matter, because the examples themselves are compared.
    """
    identity = inference.identity()
    settings = HeadSettings.model_validate(identity["settings"])
    chosen = flatten(settings.model_dump(mode="json", exclude_defaults=True, exclude={"data"}))
    return identity | {"settings": sorted(chosen.items())}
