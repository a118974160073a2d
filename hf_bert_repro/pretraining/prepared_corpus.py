"""Open a prepared corpus for a command, or build one."""

from collections.abc import Sequence
from pathlib import Path

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.corpus.store import CorpusStore, is_store, is_unfinished
from hf_bert_repro.errors import RunInterrupted, UserError
from hf_bert_repro.io.disk import writing
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.pretraining.corpus_build import AUTO, CorpusJob, words_key
from hf_bert_repro.pretraining.corpus_folder import claim, earlier_ingredients
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.tokenization.borrowed_vocabulary import load_as_plain_bert
from hf_bert_repro.tokenization.new_words import read_words
from hf_bert_repro.tokenization.tokenizer import is_uncased, load_for_pretraining, tokenizer_fingerprint


def ensure_store(
    corpus: Sequence[Data], settings: CorpusSettings, folder: Path, *, replace: bool = False
) -> CorpusStore:
    """Open a prepared corpus where it lies. Build any other in `folder`, or resume or reuse what is there.

    A different corpus in `folder` is refused. With `replace`, for a folder that nothing has trained on, it is rebuilt.
    """
    load = load_as_plain_bert if settings.keep_pieces else load_for_pretraining
    base = None if settings.tokenizer is None else load(settings.tokenizer)
    if base is not None and settings.cased is not None and settings.cased == is_uncased(base):
        kind = "uncased" if is_uncased(base) else "cased"
        raise UserError(f"The tokenizer of {settings.tokenizer} is {kind}. Leave out --cased and corpus.cased.")
    words = None if settings.add_words is None or settings.add_words == AUTO else read_words(settings.add_words)
    if store := open_prepared(corpus):
        _refuse_contradictions(store, CorpusJob([], settings, base, words))
        return store
    if base is not None and settings.vocab_size not in (None, len(base)):
        notice(f"corpus.vocab_size does not apply: the tokenizer of {settings.tokenizer} has {len(base):,} pieces.")

    earlier = None if replace else earlier_ingredients(folder)
    extracts = earlier is None or bool(earlier.get("extracts"))  # work goes on with the text that it began with
    job = CorpusJob(find_sources(corpus, settings, extract=extracts), settings, base, words, extracts)
    ingredients = job.ingredients()
    try:
        with writing(folder), claim(folder, ingredients, replace=replace) as work:
            if work is not None:
                job.build(ingredients, work)
    except KeyboardInterrupt:
        raise RunInterrupted("Stopped before the corpus was prepared. The same command resumes.") from None
    return CorpusStore(folder)


def open_prepared(corpus: Sequence[Data]) -> CorpusStore | None:
    """Return the store that `corpus` names, or None. A half-built store raises, so that it is not read as text."""
    for name in map(local_origin, corpus):
        if isinstance(name, Path) and (is_store(name) or is_unfinished(name)):
            if len(corpus) > 1:
                raise UserError(f"{name} is a prepared corpus, so it cannot join others. Prepare the texts together.")
            return CorpusStore(name)
    return None


def _refuse_contradictions(store: CorpusStore, job: CorpusJob) -> None:
    """Refuse settings that contradict how the store was prepared. Those that were left alone follow the store."""
    settings, plan, defaults = job.settings, store.manifest.plan, CorpusSettings()
    problems = []
    if job.base is not None:
        if tokenizer_fingerprint(job.base) not in (plan["tokenizer"], tokenizer_fingerprint(store.tokenizer)):
            problems.append(f"another tokenizer than that of {settings.tokenizer}")
    elif settings.vocab_size not in (None, plan["vocab_size"], store.manifest.vocab_size):
        problems.append(f"a vocabulary of {store.manifest.vocab_size:,} pieces, not {settings.vocab_size:,}")
    if settings.cased is not None and settings.cased == is_uncased(store.tokenizer):
        problems.append("an uncased tokenizer" if settings.cased else "a cased tokenizer")
    if settings.keep_pieces not in (None, plan.get("keep_pieces")):
        problems.append(f"a vocabulary of {store.manifest.vocab_size:,} pieces, not {settings.keep_pieces:,}")
    if words_key(settings, job.words) not in (None, plan["add_words"]):
        problems.append("other added words" if plan["add_words"] else "no added words")
    if settings.layout != "auto" and {settings.layout} != store.manifest.layouts.keys():
        problems.append(f"the layout {', '.join(store.manifest.layouts)}")
    problems += [
        f"corpus.{key} = {plan[key]}"
        for key in ("held_out", "held_out_tokens")
        if getattr(settings, key) not in (plan[key], getattr(defaults, key))
    ]
    if problems:
        raise UserError(
            f"{store.path} was prepared with {'; '.join(problems)}. "
            "Leave that setting out, or give it to `bert-repro prepare` with a new --output."
        )
