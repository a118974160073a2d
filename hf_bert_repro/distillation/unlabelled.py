"""Read unlabelled text as examples of a task, cut to about the size of its labelled ones."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.corpus.documents.sources import FileSource
from hf_bert_repro.corpus.sentences import split_sentences
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data, find_origin
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.encoding.distillation_targets import DistillationTargets
from hf_bert_repro.tasks.examples import Example, Text, text_key
from hf_bert_repro.tasks.kind import kind_of

MOST_EXAMPLES = 200_000  # they are held in memory, and no teacher labels more in minutes
MOST_CHARACTERS = 100_000_000  # this many are read at most, which takes about a minute
_USUAL_SIZES = 300, 600  # characters, where no labelled rows say: the usual size, and the most that stays whole
_LINE_LAYOUTS = ("sentence-lines", "paragraph-lines", "article-lines", "file")  # no sentence runs over a line's end


def read_unlabelled(
    sources: Sequence[Data], distiller: DistillationTargets | None, reading: Reading, labelled: Sequence[Split]
) -> list[Example]:
    """Return distinct examples that have no labelled copy, shuffled so that the first few are a fair sample.

    With no `distiller`, the examples are plain texts.
    """
    blank = [example for split in labelled for example in split.unlabelled]
    sizes = [example.size for split in labelled for example in split.examples]
    found: Iterable[Example]
    if not sources:
        found = ()
    elif distiller is None or distiller.reads_prose:
        by_sentence = distiller is not None and distiller.by_sentence
        usual, most = (0, 0) if by_sentence else np.quantile(sizes, [0.5, 0.98]) if sizes else _USUAL_SIZES
        texts = (text for passage in _passages(sources, reading) for text in _cut(passage, usual, max(most, 2 * usual)))
        found = map(distiller.example_of if distiller else Text, texts)
    else:
        found = chain.from_iterable(_table_rows(source, reading) for source in sources)

    kept, draw, count, characters = [], random.Random(0), 0, 0
    for count, example in enumerate(chain(blank, found), 1):  # a reservoir sample
        if count <= MOST_EXAMPLES:
            kept.append(example)
        elif (place := draw.randrange(count)) < MOST_EXAMPLES:
            kept[place] = example
        if (characters := characters + example.size) > MOST_CHARACTERS:
            notice(f"Only the first {MOST_CHARACTERS:,} characters of the unlabelled text are read.")
            break
    key_of = _key if reading.options.given.separate_copies else _letters
    known = {key_of(example) for split in labelled for example in split.examples}
    different = {
        key: distiller.with_gold(each, None) if distiller else each
        for each in kept
        if (key := key_of(each)) not in known
    }
    examples = [example for example in different.values() if not example.is_blank]
    draw.shuffle(examples)
    if count:
        summary = f"Unlabelled: {len(examples):,} examples"
        if count > MOST_EXAMPLES:
            summary += f" from a random {MOST_EXAMPLES:,} of {count:,}"
        if left_out := len(kept) - len(examples):
            summary += f", leaving out {left_out:,} that are empty, repeated or labelled"
        notice(f"{summary}.")
    return examples


def _key(example: Example) -> str:
    return text_key(example.prose)


def _letters(example: Example) -> str:
    """Return the text without spaces, since cutting it into sentences or words moves them."""
    return "".join(example.prose.split())


def _passages(corpus: Sequence[Data], reading: Reading) -> Iterator[Iterator[str]]:
    """Yield the sentences of each line of a text file, or of each document where lines mean nothing."""
    settings = CorpusSettings(text_column=reading.options.given.text_column, encoding=reading.options.given.encoding)
    joins = reading.options.given.more_text_columns or reading.options.known.more_text_columns
    for source in find_sources(corpus, settings, extract=reading.options.given.extract_documents):
        if not isinstance(source, FileSource):
            yield from source.documents()
        elif source.column is not None and (joins or reading.options.given.sheet):  # read as the labelled rows were
            yield from (split_sentences(row.text) for row in read_texts(source.file.path, reading.branch()))
        elif source.column is None and source.layout in _LINE_LAYOUTS:
            yield from map(split_sentences, source.file.lines())
        else:
            yield from source.documents()


def _cut(sentences: Iterator[str], usual: float, most: float) -> Iterator[str]:
    """Yield a passage whole if it has at most `most` characters, and otherwise in runs of about `usual`."""
    opening: list[str] = []
    for sentence in sentences:
        opening.append(sentence)
        if sum(map(len, opening)) > most:
            break
    else:
        if opening:
            yield " ".join(opening)
        return
    run = ""
    for sentence in chain(opening, sentences):
        if run and len(run) + len(sentence) / 2 > usual:
            yield run
            run = ""
        run = f"{run} {sentence}" if run else sentence
    yield run


def _table_rows(source: Data, reading: Reading) -> Iterator[Example]:
    try:
        yield from kind_of(reading.options.task).read(find_origin(source), reading)
    except UserError as error:
        raise UserError(
            f"This task reads two texts at once, so its unlabelled text must be a table with the same columns. {error}"
        ) from None
