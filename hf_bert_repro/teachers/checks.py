"""Check that a teacher can teach a student its features."""

from hf_bert_repro.console import warn
from hf_bert_repro.corpus.store import CorpusStore, Mark
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.pretrain import PretrainRecipe, TeacherSettings
from hf_bert_repro.teachers.teacher import Teacher

_MOST_UNKNOWN = 0.1  # the largest share of the corpus's tokens that may be [UNK]
_MOST_PIECES_A_WORD = 3.0  # English has about 1.3 in its own vocabulary, and a script that is only spelt has over 4
_ADVICE = "Choose a teacher that knows its language, such as google-bert/bert-base-multilingual-cased."


def check_teacher(teacher: Teacher, recipe: PretrainRecipe) -> None:
    """Refuse a teacher whose shape does not suit the student's."""
    shape, asked, width = teacher.shape, recipe.teacher or TeacherSettings(), recipe.model.hidden_size
    if not shape.is_plain:
        problem = "it is one of the paper's ablations, not plain BERT. Choose another"
    elif shape.width < width:
        problem = f"its width of {shape.width} is below the student's {width}. "
        problem += "Choose a wider teacher or a smaller --recipe"
    elif shape.max_length < recipe.training.max_length:
        problem = f"it reads {shape.max_length} tokens at most. Lower --max-length to that"
    elif (asked.layer or 1) > shape.layers:
        problem = f"it has {shape.layers} layers. Lower teacher.layer"
    elif (asked.components or 1) > shape.width:
        problem = f"its width of {shape.width} is below teacher.components. Lower that"
    elif recipe.objective.next_sentence and not shape.reads_pairs:
        problem = "it has one segment type, so it cannot read pairs. Pass --set objective.next_sentence=false"
    else:
        return
    raise UserError(f"{teacher.name} cannot teach this model: {problem}.")


def check_coverage(teacher: Teacher, store: CorpusStore) -> None:
    """Refuse a teacher whose vocabulary cannot spell the corpus."""
    if (unknown := store.summary()["unk_rate"]) > _MOST_UNKNOWN:
        raise UserError(f"The vocabulary of {teacher.name} lacks {unknown:.0%} of the corpus's tokens. {_ADVICE}")
    sample = store.marks[: -1 : max(1, len(store.marks) // 100_000)]
    if (pieces := len(sample) / max(1, int((sample >= Mark.WORD).sum()))) > _MOST_PIECES_A_WORD:
        warn(f"{teacher.name} needs {pieces:.1f} pieces for a word of this corpus, so it can teach little. {_ADVICE}")
