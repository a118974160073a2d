# The public interface. Type checkers read this list, and so does `__init__.py`.

from .cli import main as main
from .commands.adapt import adapt as adapt
from .commands.audit import audit as audit
from .commands.convert import convert as convert
from .commands.distill import distill as distill
from .commands.embed import embed as embed
from .commands.evaluate import evaluate as evaluate
from .commands.export import export as export
from .commands.finetune import finetune as finetune
from .commands.inspect import inspect as inspect
from .commands.predict import Predictor as Predictor
from .commands.predict import predict as predict
from .commands.prepare import prepare as prepare
from .commands.pretrain import pretrain as pretrain
from .commands.publish import publish as publish
from .commands.reproduce import reproduce as reproduce
from .commands.serve import serve as serve
from .commands.sweep import sweep as sweep
from .errors import BertReproError as BertReproError
from .errors import RunFailed as RunFailed
from .errors import RunInterrupted as RunInterrupted
from .errors import UserError as UserError
from .integrations.estimator import TextClassifier as TextClassifier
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
from .model.bert_repro_configuration import BertConfig as BertConfig
from .model.bert_repro_modeling import BertForMaskedLM as BertForMaskedLM
from .model.bert_repro_modeling import BertForMultipleChoice as BertForMultipleChoice
from .model.bert_repro_modeling import BertForNextSentencePrediction as BertForNextSentencePrediction
from .model.bert_repro_modeling import BertForPreTraining as BertForPreTraining
from .model.bert_repro_modeling import BertForQuestionAnswering as BertForQuestionAnswering
from .model.bert_repro_modeling import BertForSequenceClassification as BertForSequenceClassification
from .model.bert_repro_modeling import BertForTokenClassification as BertForTokenClassification
from .model.bert_repro_modeling import BertModel as BertModel
from .model.bert_repro_modeling import BertPreTrainedModel as BertPreTrainedModel
from .runs.result import RunResult as RunResult

__version__: str
