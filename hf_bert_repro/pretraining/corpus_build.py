"""Build a store from sources: count words, settle the tokenizer, tokenise and join. Each step can resume."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from tokenizers import normalizers
from tokenizers.normalizers import BertNormalizer

from hf_bert_repro.corpus.assembly import assemble
from hf_bert_repro.corpus.documents.sources import Source
from hf_bert_repro.corpus.shards import (
    TALLY,
    Shard,
    ShardCounts,
    caching_encoder,
    encode_shard,
    plan_shards,
    shard_documents,
)
from hf_bert_repro.corpus.store import MANIFEST, VERSION, Manifest
from hf_bert_repro.corpus.workers import Map, worker_pool
from hf_bert_repro.io.disk import replacing, write_text
from hf_bert_repro.io.files import digest
from hf_bert_repro.pretraining.corpus_folder import Ingredients
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.runs.folder import write_stage
from hf_bert_repro.tokenization.borrowed_vocabulary import prune_vocabulary
from hf_bert_repro.tokenization.encoder import text_encoder
from hf_bert_repro.tokenization.marks import needs_marks
from hf_bert_repro.tokenization.new_words import add_words, choose_words
from hf_bert_repro.tokenization.tokenizer import (
    WordPieces,
    build_tokenizer,
    load_tokenizer,
    pieces_by_id,
    save_tokenizer,
    tokenizer_fingerprint,
)
from hf_bert_repro.tokenization.vocabulary import train_vocabulary
from hf_bert_repro.tokenization.word_counts import WordCounts, count_words, normalised

AUTO = "auto"
_COUNTS, _ADDED, _ENCODER = "counts.json", "added.json", "encoder.json"
_MOST_NAMES = 100


@dataclass
class CorpusJob:
    """A corpus to prepare, with its inputs already found and loaded."""

    sources: Sequence[Source]
    settings: CorpusSettings
    base: "WordPieces | None"  # None trains a vocabulary
    words: list[str] | None  # from the user's file
    extracts: bool = True  # whether PDF, Word, HTML and Markdown files were read as such

    def ingredients(self) -> Ingredients:
        settings, trained = self.settings, self.base is None
        return {
            "version": VERSION,
            "text": digest([source.fingerprint() for source in self.sources]),
            "extracts": self.extracts or None,
            "tokenizer": None if self.base is None else tokenizer_fingerprint(self.base),
            "vocab_size": settings.vocab_size if trained else None,
            "keep_pieces": None if trained else settings.keep_pieces,
            "cased": bool(settings.cased) if trained else None,
            "add_words": words_key(settings, self.words),
            "held_out": settings.held_out,
            "held_out_tokens": settings.held_out_tokens,
        }

    def build(self, ingredients: Ingredients, work: Path) -> None:
        """Do whatever `work` still lacks, then move the store into its parent."""
        shards = plan_shards(self.sources)
        vocabulary = work / "vocabulary"
        with worker_pool(self.settings.workers, jobs=len(shards)) as run:
            if not vocabulary.exists():
                write_stage(partial(self._write_tokenizer, self._count(run, shards, work)), vocabulary)
            write_text(work / _ENCODER, text_encoder(load_tokenizer(vocabulary)).to_str())
            encode = partial(encode_shard, tokenizer_file=work / _ENCODER)
            try:
                parts = _for_each_shard(run, encode, shards, work / "tokens", "Tokenising")
            finally:
                caching_encoder.cache_clear()
        with replacing(work.parent, last=MANIFEST) as staged:
            shutil.copytree(vocabulary, staged, ignore=shutil.ignore_patterns(_ADDED), copy_function=shutil.copyfile)
            self._join(parts, staged, ingredients, json.loads((vocabulary / _ADDED).read_bytes()))

    def _count(self, run: Map, shards: Sequence[Shard], work: Path) -> WordCounts:
        counts, automatic = WordCounts(), self.settings.add_words == AUTO
        if self.base is not None and not automatic and not self.settings.keep_pieces:
            return counts
        # accents stay until the counts show whether they matter
        trained = BertNormalizer(lowercase=not self.settings.cased, strip_accents=False)
        normaliser = trained if self.base is None else self.base.backend_tokenizer.normalizer
        count = partial(_count_shard, normaliser=normaliser or normalizers.Sequence([]), chinese_words=automatic)
        for part in _for_each_shard(run, count, shards, work / "spellings", "Counting words"):
            counts.add(WordCounts.from_json((part / _COUNTS).read_text(encoding="utf-8")))
        return counts

    def _write_tokenizer(self, counts: WordCounts, folder: Path) -> None:
        settings, tokenizer, cased = self.settings, self.base, bool(self.settings.cased)
        if tokenizer is None:
            keep_marks = not cased and needs_marks(counts)
            if not cased and not keep_marks:
                counts = normalised(counts, BertNormalizer(lowercase=True))
            pieces = train_vocabulary(counts, settings.vocab_size, cased=cased)
            tokenizer = build_tokenizer(pieces, cased=cased, keep_marks=keep_marks)
        elif settings.keep_pieces:
            tokenizer = prune_vocabulary(tokenizer, counts, settings.keep_pieces)
        words = choose_words(counts, tokenizer, settings.auto_words) if settings.add_words == AUTO else self.words
        (folder / _ADDED).write_text(json.dumps(add_words(tokenizer, words) if words else {}), encoding="utf-8")
        save_tokenizer(tokenizer, folder)

    def _join(
        self, parts: Sequence[Path], staged: Path, ingredients: Ingredients, added_words: dict[int, list[int]]
    ) -> None:
        tokenizer = load_tokenizer(staged)
        vocab_size = len(pieces_by_id(tokenizer.get_vocab()))
        result = assemble(parts, staged, self.settings, vocab_size)
        tallies = [ShardCounts.model_validate_json((part / TALLY).read_bytes()) for part in parts]
        groups = [group.model_dump() for group in result.groups]
        manifest = Manifest(
            fingerprint=digest([result.digest, groups, tokenizer_fingerprint(tokenizer)]),
            plan=ingredients,
            vocab_size=vocab_size,
            groups=result.groups,
            names=list(dict.fromkeys(source.name for source in self.sources))[:_MOST_NAMES],
            hub_ids=list(dict.fromkeys(source.hub_id for source in self.sources if source.hub_id)),
            layouts=Counter(source.layout for source in self.sources),
            documents=sum(tally.documents for tally in tallies),
            sentences=sum(tally.sentences for tally in tallies),
            skipped_documents=sum(tally.skipped_documents for tally in tallies),
            unknown_tokens=int(result.counts[:, tokenizer.unk_token_id].sum()),
            longest_document=result.longest_document,
            whole_documents_held_out=result.whole_documents_held_out,
            added_words=added_words,
        )
        (staged / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def words_key(settings: CorpusSettings, words: list[str] | None) -> str | None:
    """Return a key that identifies the words to add by their content, wherever their file is."""
    return f"{AUTO} {settings.auto_words}" if settings.add_words == AUTO else digest(words) if words else None


def _for_each_shard(
    run: Map, write: Callable[[Shard, Path], None], shards: Sequence[Shard], folder: Path, description: str
) -> list[Path]:
    """Give each shard its numbered folder, skipping those that an earlier attempt finished."""
    parts = [folder / str(number) for number in range(len(shards))]
    calls = [(partial(write, shard), part) for shard, part in zip(shards, parts, strict=True) if not part.exists()]
    with progress_bar(description if len(shards) > 1 else None) as update:
        for done, _ in enumerate(run(write_stage, calls), start=len(shards) - len(calls) + 1):
            update(done / len(shards), f"{done:,} of {len(shards):,} shards")
    return parts


def _count_shard(shard: Shard, folder: Path, *, normaliser: normalizers.Normalizer, chinese_words: bool) -> None:
    counts = count_words(chain.from_iterable(shard_documents(shard)), normaliser, chinese_words=chinese_words)
    (folder / _COUNTS).write_text(counts.to_json(), encoding="utf-8")
