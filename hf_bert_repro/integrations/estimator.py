"""`TextClassifier`: fine-tuning as a scikit-learn estimator."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hf_bert_repro.console import only_warnings, warn
from hf_bert_repro.devices.choice import using_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.finetuning.fit import fit
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import finetune_command
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.inference.scope import fit_scope
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.integrations.estimator_rows import Texts, column_name, read_targets, read_texts, training_split
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.io.tables import MemoryTable
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.runs.result import RunResult
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles
from hf_bert_repro.teachers.choice import choose_sentence_encoder

if TYPE_CHECKING:
    from sklearn.utils import Tags

_CHUNK_CHARACTERS = 200_000
_MULTILINGUAL_VOCABULARY = 100_000  # pieces; from this size, updating the embeddings is most of a step's cost
# Training seeds torch's global generator, so two fits in different threads would take each other's random numbers.
_ONE_FIT_AT_A_TIME = threading.Lock()


class TextClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that fine-tunes a BERT on texts, in memory.

        classifier = TextClassifier().fit(texts, labels)
        classifier.predict(["Where is my card?"])
        classifier.save("my-model")

    `model` is a model folder or a Hub id. By default, it is a small sentence encoder that knows the texts' language.
    `epochs`, `lr`, `batch_size` and `max_length` default to what `finetune` chooses for the model and the rows, and
    `overrides` sets any other recipe field by its dotted name. `random_state` is the seed. Only warnings are printed
    unless `verbose` is set. `device` is a name such as `cpu` or `cuda:1`.

    After `fit`, `classes_` has the sorted labels, `class_prior_` their shares of the training rows, and `base_model_`
    the model that was fine-tuned.
    """

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        epochs: float | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        max_length: int | None = None,
        overrides: Overrides | None = None,
        allow_pickle: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        device: str | None = None,
    ) -> None:
        self.model = model
        self.epochs = epochs
        self.lr = lr
        self.batch_size = batch_size
        self.max_length = max_length
        self.overrides = overrides
        self.allow_pickle = allow_pickle
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def fit(self, X: Texts, y: ArrayLike) -> Self:
        """Fine-tune on every row, with none held out.

        `X` is a list, a Series or one column of texts. `y` has a label for each text or, where several labels may
        apply, is a matrix of zeros and ones with a column for each label.
        """
        texts, targets = read_texts(X), read_targets(y)
        split = training_split(texts, targets, text_column=column_name(X, "text"))
        base_model = choose_sentence_encoder(split.examples) if self.model is None else self.model
        start = StoredModel(base_model, self.allow_pickle)
        recipe = partial(fitted_recipe, split.task, None, self._changes(start), start.config)
        data = TrainingData(split.task, split, [], recipe(None).data)
        messages = nullcontext() if self.verbose else only_warnings()
        with _ONE_FIT_AT_A_TIME, torch.random.fork_rng(), torch.enable_grad(), messages, using_device(self.device):
            trained = fit(start, data, recipe)
            trained.model.scope = fit_scope(trained.model, trained.model.runtime(), labelled=split.examples)
        files = TrainingFiles(train=cast(MemoryTable, split.sources[0]))
        command = finetune_command(split.task.name, base_model, files)
        assert isinstance(trained.model, LoadedModel)

        self._trained = replace(trained, record=trained.record.model_copy(update={"command": command}))
        self._scorer = _Scorer(trained.model, targets.names)
        self._multi_label = targets.multi_label
        self.classes_, self.class_prior_, self.base_model_ = targets.classes, targets.priors(), base_model
        return self

    def predict_proba(self, X: Texts) -> np.ndarray:
        """Return each text's probabilities, in the order of `classes_`.

        A text that is blank or missing, or that the model's vocabulary cannot spell, gets `class_prior_`.
        """
        check_is_fitted(self)
        with using_device(self.device):
            probabilities = self._scorer.probabilities(read_texts(X))  # [texts, classes]
        if (withheld := np.isnan(probabilities[:, 0])).any():
            warn(
                f"{withheld.sum():,} of the {len(withheld):,} texts are blank, or have a script or emoji that "
                f"{self.base_model_} lacks. Their probabilities are only the classes' shares of the training rows."
            )
            probabilities[withheld] = self.class_prior_
        return probabilities

    def predict(self, X: Texts) -> np.ndarray:
        """Return each text's likeliest label or, where several may apply, its row of zeros and ones."""
        probabilities = self.predict_proba(X)
        return (probabilities >= 0.5).astype(int) if self._multi_label else self.classes_[probabilities.argmax(axis=1)]

    def save(self, folder: StrPath) -> RunResult:
        """Write the fitted model into a new or empty folder, as a model folder like that of `finetune`."""
        check_is_fitted(self)
        with RunFolder(folder, Owner()).claimed() as output, replacing(output.path) as draft:
            draft.mkdir()
            self._trained.write(draft)
            write_card(draft)
        return RunResult(output.path, dict(self._trained.metrics))

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        return tags

    def _changes(self, start: StoredModel) -> Overrides:
        """Return the parameters as changes to the recipe of `finetune classify`."""
        if about_files := [key for key in self.overrides or {} if key.partition(".")[0] == "data"]:
            raise UserError(
                f"TextClassifier learns from every row as it is given, so {about_files[0]} does not apply. "
                "Leave it out, or use `finetune`."
            )
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        defaults = {
            "data.validation_share": 0,
            "optimizer.train_embeddings": start.config.vocab_size < _MULTILINGUAL_VOCABULARY,
            "training.seed": int(seed),
        }
        sizes = {"epochs": self.epochs, "batch_size": self.batch_size, "max_length": self.max_length}
        return defaults | flag_overrides(overrides=self.overrides, lr=self.lr, **sizes)


@dataclass
class _Scorer:
    """A fitted model that goes to the device on first use. Its pickle has only the weights on the CPU."""

    model: LoadedModel
    names: Sequence[str]  # the model's label for each column

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """Return a row for each text, which is NaN if the model gives that text no prediction."""
        examples = list(map(Text, texts))
        self._inference.head.warn_of_emoji(examples)
        chunks = in_chunks(examples, _CHUNK_CHARACTERS)
        found = (prediction["probabilities"] for chunk in chunks for prediction in self._inference.run(chunk))
        rows = ([shares.get(name, np.nan) for name in self.names] for shares in found)
        return np.fromiter(rows, dtype=np.dtype((np.float32, len(self.names))), count=len(texts))

    @cached_property
    def _inference(self) -> Inference:
        runtime = self.model.runtime()
        network = self.model.module if runtime.device.type == "cpu" else self.model.network()
        return Inference(network.eval(), self.model.head(), runtime)

    def __reduce__(self) -> tuple[type[Self], tuple[LoadedModel, Sequence[str]]]:
        return type(self), (self.model, self.names)
