"""Choose the public model that `adapt` tunes as its teacher, by the language, the task and the time available."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex
import torch
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from hf_bert_repro.console import warn
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.model.bert_repro_kernels import product
from hf_bert_repro.progress import duration
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.legibility import without_emoji
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tokenization.encoder import Splitter

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Candidate(NamedTuple):
    name: str
    weights: float  # the encoder's parameter count, which sets its speed


_MULTILINGUAL = Candidate("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 21.3e6)
# By language: a small sentence encoder, and BERT-Base.
_CANDIDATES = {
    "English": (
        Candidate("sentence-transformers/all-MiniLM-L6-v2", 10.6e6),
        Candidate("google-bert/bert-base-uncased", 85e6),
    ),
    "Chinese": (_MULTILINGUAL, Candidate("google-bert/bert-base-chinese", 85e6)),
    "": (_MULTILINGUAL, Candidate("google-bert/bert-base-multilingual-cased", 85e6)),
}
# The detector's codes. It takes some colloquial English for Nigerian Pidgin, and some Mandarin for Cantonese or Wu.
_LANGUAGES = {"en": "English", "pcm": "English", "zh": "Chinese", "yue": "Chinese", "wuu": "Chinese"}
_LEAST_CONFIDENCE = 0.5  # a text below this, such as a name or a short fragment, has no vote
_LEAST_SHARE = 0.9  # a language needs this share of the votes to get a model of its own
_FEWEST_TOKENS = 30_000  # Base needs one pass over the rows, and this many tokens, to be worth it
_SHARE_OF_PEAK = 0.6  # a training step reaches this share of the peak rate
_MOST_UNKNOWN, _MOST_PIECES_A_WORD = 0.1, 2.0
_SMALLEST_PRODUCT, _LARGEST_PRODUCT, _ENOUGH_SECONDS = 1024, 8192, 0.005
_SMALL_WIDTH = 384
_SAMPLE = 1000
_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]+")  # in these scripts, spaces show where a word ends


def choose_teacher(
    train: Split, seconds: float, runtime: Runtime, validation: Sequence[Split] = (), least_width: int = 0
) -> tuple[str, str]:
    """Return the name of a model that can be tuned on `train` in about this time, and the reason for the choice."""
    language = _language(train.examples)
    small, base = _CANDIDATES[language]
    knows = f"it knows {language or 'many languages'}"
    if least_width > _SMALL_WIDTH:
        return base.name, f"{knows}, and it is wide enough for the student"
    if kind_of(train.task).is_few_shot(train):
        return small.name, f"{knows}, and with so few rows a label, a sentence encoder learns them best"
    tokens = max(_FEWEST_TOKENS, _tokens(train)) + sum(map(_tokens, validation)) / 3  # scoring has no backward pass
    needed = 6 * base.weights * tokens / (_SHARE_OF_PEAK * peak_rate(runtime))
    if needed > seconds:
        return small.name, f"{knows}, and tuning {base.name} would take about {duration(needed)} of {duration(seconds)}"
    return base.name, f"{knows}, and the budget has room for a model of its size"


def choose_sentence_encoder(examples: Sequence[Example]) -> str:
    """Return the small public sentence encoder that knows the language of these examples."""
    return _CANDIDATES[_language(examples)][0].name


def check_language(
    model: StrPath, tokenizer: "PreTrainedTokenizerBase", examples: Sequence[Example], what: str, flag: str
) -> None:
    """Refuse a model, which `flag` names, whose vocabulary cannot spell these examples. Emoji can be added to it."""
    texts, splitter = [without_emoji(example.prose) for example in _sample(examples)], Splitter(tokenizer)
    pieces = [piece for encoding in splitter.texts(texts) for piece in encoding.ids]
    advice = f"Leave out {flag}, or name a model that knows its language."
    if (unknown := pieces.count(tokenizer.unk_token_id) / max(1, len(pieces))) > _MOST_UNKNOWN:
        raise UserError(f"The vocabulary of {model} lacks {unknown:.0%} of the tokens of the {what}. {advice}")
    words = [word for text in texts for word in _WORD.findall(text)]
    is_mostly_words = len("".join(words).encode()) > len("".join(texts).encode()) / 2
    if is_mostly_words and _language(examples) == "":
        spelt = sum(len(encoding.ids) for encoding in splitter.texts(words)) / max(1, len(words))
        if spelt > _MOST_PIECES_A_WORD:
            warn(f"{model} needs {spelt:.1f} pieces for a word of the {what}, so it hardly knows it. {advice}")


def _tokens(split: Split) -> float:
    return sum(example.rough_tokens for example in split.examples)


def _sample(examples: Sequence[Example]) -> Sequence[Example]:
    return examples[:: max(1, len(examples) // _SAMPLE)]


def _language(examples: Sequence[Example]) -> str:
    """Return the key of `_CANDIDATES` for the language of nearly all the examples, or "" for any other or a mixture."""
    found = (_detector().classify(example.prose[:1000]) for example in _sample(examples))
    votes = Counter(_LANGUAGES.get(code, "") for code, confidence in found if confidence >= _LEAST_CONFIDENCE)
    return next((language for language, count in votes.items() if count >= _LEAST_SHARE * votes.total()), "")


@cache
def _detector() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def peak_rate(runtime: Runtime) -> float:
    """Measure the operations a second that all the processes together reach in large matrix products."""
    return runtime.processes * runtime.on_main(lambda: _peak_rate(runtime))


@torch.no_grad()
def _peak_rate(runtime: Runtime) -> float:
    size = _SMALLEST_PRODUCT
    while (seconds := _product_seconds(size, runtime)) < _ENOUGH_SECONDS and size < _LARGEST_PRODUCT:
        size *= 2  # a fast device needs a large product to show its rate
    return 2 * size**3 / seconds


def _product_seconds(size: int, runtime: Runtime) -> float:
    matrix, fastest = torch.ones(size, size, device=runtime.device), float("inf")
    for _ in range(5):
        began = time.perf_counter()
        with runtime.autocast():
            product(matrix, matrix)[0, 0].item()
        fastest = min(fastest, time.perf_counter() - began)
    return fastest
