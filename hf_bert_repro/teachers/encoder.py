"""An encoder of another architecture than BERT's as a teacher."""

from dataclasses import dataclass

from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.devices.int8 import quantise
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.inference.encoder_config import first_layers
from hf_bert_repro.inference.encoder_network import EncoderNetwork
from hf_bert_repro.model import BertModel
from hf_bert_repro.recipe.pretrain import TeacherSettings
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.teachers.aligned_states import AlignedStateReader, piece_embeddings
from hf_bert_repro.teachers.bert import BertLabeller
from hf_bert_repro.teachers.stored import StoredTeacher, runs_in_int8
from hf_bert_repro.teachers.teacher import Labeller, StateReader

# The error of int8 depends on a model's outliers, so it is used only for the types on which it was measured.
_LABELS_IN_INT8 = ("distilbert", "mpnet")
_FEATURES_IN_INT8 = (*_LABELS_IN_INT8, "roberta")  # its error is 8% of their variance, and it reads five times as much


@dataclass(frozen=True)
class EncoderTeacher(StoredTeacher):
    """It reads text with its own tokenizer, so its student can have any vocabulary."""

    def labeller(self, targets: DistillationTargets, runtime: Runtime) -> Labeller:
        network = self.model.network()
        if runs_in_int8(runtime) and network.config.model_type in _LABELS_IN_INT8:
            _quantise(network)
        return BertLabeller(network, targets, runtime)

    def state_reader(self, store: CorpusStore, layer: int, settings: TeacherSettings, runtime: Runtime) -> StateReader:
        network = self.model.network(BertModel, **first_layers(self.model.config, layer)).requires_grad_(False).eval()
        precision = runtime.precision
        if settings.int8 and runs_in_int8(runtime) and network.config.model_type in _FEATURES_IN_INT8:
            _quantise(network)
            precision = "int8"
        own = Vocabulary.of(self.tokenizer())
        embeddings = piece_embeddings(network.get_input_embeddings().weight, own, store.tokenizer)
        return AlignedStateReader(network, own, self.shape.max_length, store.tokenizer, runtime, precision, embeddings)


def _quantise(network: EncoderNetwork) -> None:
    for layer in network.layers:
        quantise(layer)
