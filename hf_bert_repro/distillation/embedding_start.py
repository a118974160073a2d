"""Start a student of single texts as the mean of its teacher's embeddings, with no pre-training.

The embeddings stay as they are, so a word that the student has never seen lies where the teacher has it: beside the
words that mean the same.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.model import BertConfig, BertModel
from hf_bert_repro.recipe.pretrain import PretrainRecipe
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.teachers.aligned_states import piece_embeddings
from hf_bert_repro.teachers.teacher import Teacher
from hf_bert_repro.tokenization.borrowed_vocabulary import load_as_plain_bert, prune_vocabulary
from hf_bert_repro.tokenization.tokenizer import WordPieces
from hf_bert_repro.tokenization.unigram_cut import is_unigram, useful_pieces, with_pieces
from hf_bert_repro.tokenization.word_counts import count_words

_EMBEDDING_SPREAD = 0.1
_MEAN_GAIN, _POOLER_GAIN = 2.0, 0.5
_MOST_TEXTS = 50_000  # that choose the vocabulary


@torch.no_grad()
def start_from_embeddings(
    recipe: PretrainRecipe, teacher: Teacher, texts: Sequence[str]
) -> tuple[BertModel, WordPieces]:
    """Return an encoder of the recipe's shape and its tokenizer, which has those of the teacher's pieces it needs."""
    tokenizer, vectors = _vocabulary(
        teacher, texts[:_MOST_TEXTS], recipe.corpus.keep_pieces or len(teacher.tokenizer())
    )
    undropped = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    shape = {"vocab_size": len(vectors), "pad_token_id": tokenizer.pad_token_id, **recipe.model.architecture()}
    torch.manual_seed(recipe.training.seed)
    model, width = BertModel(BertConfig(**shape, **undropped)), recipe.model.hidden_size

    components = principal_components(vectors, width)
    words = model.embeddings.word_embeddings.weight
    words.copy_(_EMBEDDING_SPREAD / components.std() * components)
    model.embeddings.position_embeddings.weight.zero_()
    model.embeddings.token_type_embeddings.weight.zero_()
    _silence(model.encoder.layer[:-1])
    # The queries start small, so the last layer's attention takes a mean, which the pooler passes on.
    last = f"encoder.layer.{len(model.encoder.layer) - 1}.attention"
    gains = {f"{last}.self.value": 1, f"{last}.output.dense": _MEAN_GAIN, "pooler.dense": _POOLER_GAIN}
    for name, gain in gains.items():
        model.get_parameter(f"{name}.weight").copy_(gain * torch.eye(width))
    return model, tokenizer


@torch.no_grad()
def grown(nano: StoredModel, shape: BertConfig) -> LoadedModel:
    """Return a model with the depth and the feed-forward width of `shape`, which starts out computing what `nano` does.

    One layer learns several times as fast, so a deeper student only has to add what the order of words says.
    """
    small = nano.network()
    config = deepcopy(small.config)
    config.update({"num_hidden_layers": shape.num_hidden_layers, "intermediate_size": shape.intermediate_size})
    torch.manual_seed(0)
    model = type(small)(config)
    _silence(model.bert.encoder.layer)
    for name, old in small.named_parameters():
        new = model.get_parameter(name.replace("layer.0.", f"layer.{shape.num_hidden_layers - 1}."))
        new[tuple(map(slice, old.shape))] = old
    # Every layer normalises again, so the embeddings' own scale moves to the last of the new ones.
    if shape.num_hidden_layers > 1:
        own, last = model.bert.embeddings.LayerNorm, model.bert.encoder.layer[-2].output.LayerNorm
        last.load_state_dict(own.state_dict())
        own.reset_parameters()
    return LoadedModel(model, nano.tokenizer(), nano.trained_rows())


def _silence(layers: Iterable[nn.Module]) -> None:
    """Make these layers pass their input on, until training gives them something to add."""
    for layer in layers:
        for name in ("attention.output.dense.weight", "output.dense.weight"):
            layer.get_parameter(name).zero_()


def principal_components(vectors: Tensor, count: int) -> Tensor:
    """Return the [vectors, count] coordinates on the axes of most variance. Any beyond the vectors' width are zero."""
    centred = vectors - vectors.mean(0)
    axes = torch.linalg.eigh(centred.T.double() @ centred.double()).eigenvectors.flip(1)[:, :count]
    axes = axes * axes.sum(0).sign()  # an axis has either sign, and rounding must not choose it
    return functional.pad(centred @ axes.float(), (0, count - axes.shape[1]))


def _vocabulary(teacher: Teacher, texts: Sequence[str], size: int) -> tuple[WordPieces, Tensor]:
    """Return the student's tokenizer and the teacher's embedding of each of its pieces."""
    own, table = teacher.tokenizer(), teacher.embeddings()
    if is_unigram(own):  # its rules stay, so the student folds and cuts text as the teacher does
        kept = useful_pieces(own, texts, size)
        return with_pieces(own, kept), table[kept]
    borrowed = load_as_plain_bert(teacher.name)
    tokenizer = prune_vocabulary(borrowed, count_words(texts, borrowed.backend_tokenizer.normalizer), size)
    return tokenizer, piece_embeddings(table, Vocabulary.of(own), tokenizer)
