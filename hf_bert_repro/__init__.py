"""BERT from raw text to a fine-tuned model. The names in `__all__` are the public interface; the rest may change.

Names load on first use, so that `bert-repro --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .cli import main as main
    from .commands.convert import convert as convert
    from .commands.embed import embed as embed
    from .commands.evaluate import evaluate as evaluate
    from .commands.finetune import finetune as finetune
    from .commands.inspect import inspect as inspect
    from .commands.predict import Predictor as Predictor
    from .commands.predict import predict as predict
    from .commands.prepare import prepare as prepare
    from .commands.pretrain import pretrain as pretrain
    from .commands.publish import publish as publish
    from .commands.reproduce import reproduce as reproduce
    from .commands.sweep import sweep as sweep
    from .errors import BertReproError as BertReproError
    from .errors import RunFailed as RunFailed
    from .errors import RunInterrupted as RunInterrupted
    from .errors import UserError as UserError
    from .integrations.metrics import ClassificationMetric as ClassificationMetric
    from .integrations.metrics import EntityMetric as EntityMetric
    from .integrations.metrics import GlueMetric as GlueMetric
    from .integrations.metrics import RegressionMetric as RegressionMetric
    from .integrations.metrics import SquadMetric as SquadMetric
    from .integrations.pretraining_data import PretrainingCollator as PretrainingCollator
    from .integrations.pretraining_data import PretrainingDataset as PretrainingDataset
    from .integrations.task_data import TaskCollator as TaskCollator
    from .integrations.task_data import TaskData as TaskData
    from .integrations.task_data import TaskDataset as TaskDataset
    from .model import BertConfig as BertConfig
    from .model import BertForMaskedLM as BertForMaskedLM
    from .model import BertForMultipleChoice as BertForMultipleChoice
    from .model import BertForNextSentencePrediction as BertForNextSentencePrediction
    from .model import BertForPreTraining as BertForPreTraining
    from .model import BertForQuestionAnswering as BertForQuestionAnswering
    from .model import BertForSequenceClassification as BertForSequenceClassification
    from .model import BertForTokenClassification as BertForTokenClassification
    from .model import BertModel as BertModel
    from .model import BertPreTrainedModel as BertPreTrainedModel
    from .runs.training import RunResult as RunResult

_COMMANDS = "convert embed evaluate finetune inspect predict prepare pretrain publish reproduce sweep"
_NAMES_BY_MODULE = {
    "cli": "main",
    "commands.predict": "Predictor",
    "errors": "BertReproError RunFailed RunInterrupted UserError",
    "integrations.metrics": "ClassificationMetric EntityMetric GlueMetric RegressionMetric SquadMetric",
    "integrations.pretraining_data": "PretrainingCollator PretrainingDataset",
    "integrations.task_data": "TaskCollator TaskData TaskDataset",
    "model": "BertConfig BertForMaskedLM BertForMultipleChoice BertForNextSentencePrediction BertForPreTraining "
    "BertForQuestionAnswering BertForSequenceClassification BertForTokenClassification BertModel BertPreTrainedModel",
    "runs.training": "RunResult",
}
_EXPORTS = {name: f"commands.{name}" for name in _COMMANDS.split()}
_EXPORTS |= {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_EXPORTS])
