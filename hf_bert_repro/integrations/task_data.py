"""Supply a task's data for `transformers.Trainer` or a plain `DataLoader`, from the code that our own loop uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import EvalPrediction, PreTrainedTokenizerBase

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags, resolve_recipe
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.encoded import collate
from hf_bert_repro.tasks.encoding.head import Head
from hf_bert_repro.tasks.training_data import TrainingFiles, read_training_data
from hf_bert_repro.tokenization.tokenizer import load_tokenizer


class TaskDataset(torch.utils.data.Dataset):
    """One split of a `TaskData`. Items are unpadded rows, and an example that needs windows has several.

    Take it from `TaskData`: the constructor's arguments are not public.
    """

    def __init__(self, head: Head, split: Split) -> None:
        self._head, self._split = head, split
        self._rows = head.encode_split(split, training=split.name == "train")

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._rows[index]

    def decode(self, logits: Any) -> list[dict[str, Any]]:
        """Return what `predict` would give for each example, from `trainer.predict(self).predictions`."""
        names = self._head.output_names
        outputs = dict(zip(names, logits if isinstance(logits, tuple | list) else [logits], strict=False))
        if len(outputs[names[0]]) != len(self):
            raise UserError(
                f"There are {len(outputs[names[0]]):,} rows of logits for {len(self):,} rows of {self._split.name}. "
                "Use the compute_metrics of the data set that was evaluated."
            )
        return self._head.predictions(self._split.examples, self._rows, outputs)

    def compute_metrics(self, evaluation: EvalPrediction) -> dict[str, float]:
        """Return the task's metrics over whole examples. The data set must have been evaluated in its own order."""
        return self._split.score(self.decode(evaluation.predictions))


class TaskCollator:
    """A collator that pads the items of a `TaskDataset` to the longest or, for XLA and `torch.compile`, to `length`."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, *, length: int | None = None) -> None:
        self._pad_id, self._length = tokenizer.pad_token_id or 0, length

    def __call__(self, items: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        return collate(items, self._pad_id, length=self._length)


class TaskData:
    """One task's data, collator and metrics for Trainer. The data is found, checked and held out as `finetune` does it.

        data = TaskData("mrpc", "google-bert/bert-base-uncased", data="glue/MRPC")
        model = BertForSequenceClassification.from_pretrained("google-bert/bert-base-uncased", **data.model_config)
        Trainer(model, arguments, data.collator, data.train, data.validation, compute_metrics=data.compute_metrics)

    `tokenizer` is a tokenizer, a model folder or a Hub id. `overrides` sets any `data.*` or `task.*` recipe field.
    `sheet` names the sheet of a workbook.
    `splits` holds every data set by name, MNLI's `validation_mismatched` among them.
    """

    def __init__(
        self,
        task: str,
        tokenizer: PreTrainedTokenizerBase | StrPath,
        *,
        data: Data | None = None,
        train: Data | None = None,
        validation: Data | None = None,
        sheet: str | None = None,
        max_length: int | None = None,
        overrides: Overrides | None = None,
    ) -> None:
        found = find_task(task)
        changes = flag_overrides(max_length=max_length, overrides=overrides) | DataFlags(sheet=sheet).overrides()
        recipe = resolve_recipe(found.recipe, None, changes)
        self.tokenizer: PreTrainedTokenizerBase = (
            tokenizer if isinstance(tokenizer, PreTrainedTokenizerBase) else load_tokenizer(tokenizer)
        )
        read = read_training_data(found, TrainingFiles(data, train, validation), recipe.data)
        head = read.head(self.tokenizer, recipe).fitted_to_texts(read.train).for_task(found)
        self.splits = {split.name: TaskDataset(head, split) for split in (read.train, *read.validation)}
        self.train = self.splits["train"]
        self.validation = self.splits.get("validation")
        self.collator = TaskCollator(self.tokenizer)
        self.model_config = head.model_config()

    def compute_metrics(self, evaluation: EvalPrediction) -> dict[str, float]:
        """Return the metrics of `validation`."""
        if self.validation is None:
            raise UserError("There is no validation data. Pass `validation`, or more training rows to hold out from.")
        return self.validation.compute_metrics(evaluation)
