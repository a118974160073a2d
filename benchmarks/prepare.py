"""Time `bert-repro prepare` against the tokenizers library, and see how it scales to ten times the text.

    python -m benchmarks.prepare FOLDER_OF_TEXT [--rounds 3]

`prepare` is timed as a whole command: start-up, reading, sentences and writing included. The baseline is only
`encode_batch_fast` on every core, over sentences that are already in memory. Memory is the peak of the summed resident
sets of the command and its workers. Last comes the time to build a pre-training batch from the result.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import psutil

from hf_bert_repro.commands.prepare import inspect_corpus
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.locate import model_folder
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.tokenization.encoder import text_encoder
from hf_bert_repro.tokenization.tokenizer import load_tokenizer

VOCABULARY = "google-bert/bert-base-uncased"
COPIES = 10


def run_prepare(corpus: Path, flags: list[str], output: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    shutil.rmtree(output, ignore_errors=True)
    command = [sys.executable, "-m", "hf_bert_repro", "prepare", str(corpus), "--output", str(output), *flags]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - began, peak / 1e6


def run_baseline(sentences: list[str], tokenizer: Path) -> float:
    encoder = text_encoder(load_tokenizer(tokenizer))
    began = time.perf_counter()
    for first in range(0, len(sentences), 4096):
        encoder.encode_batch_fast(sentences[first : first + 4096], add_special_tokens=False)
    return time.perf_counter() - began


def batch_milliseconds(store: CorpusStore, settings: ObjectiveSettings) -> float:
    examples = PretrainingExamples(store, settings, max_length=128, seed=0)
    seconds = []
    for rows in np.random.default_rng(0).integers(len(examples), size=(300, 32)):
        began = time.perf_counter()
        examples.batch(rows, np.zeros_like(rows), fixed_shape=False)
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tokenizer = model_folder(VOCABULARY, weights=False)
    ways = {"given vocabulary": ["--tokenizer", str(tokenizer)], "trained vocabulary": ["--vocab-size", "30522"]}
    sentences = [text for row in inspect_corpus(arguments.corpus, rows=True) for text in row["sentences"]]
    megabytes = sum(len(text.encode()) for text in sentences) / 1e6

    def describe(seconds: list[float], copies: int = 1) -> str:
        median = statistics.median(seconds)
        return f"{median:.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), {copies * megabytes / median:.1f} MB/s"

    with tempfile.TemporaryDirectory() as scratch:
        output, copies = Path(scratch, "prepared"), Path(scratch, "copies")
        baseline: list[float] = []
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for _ in range(arguments.rounds):
            baseline.append(run_baseline(sentences, tokenizer))
            for name, flags in ways.items():
                runs[name].append(run_prepare(arguments.corpus, flags, output))
        print(f"{megabytes:.1f} MB of text, cores: {joblib.cpu_count()}\nencode_batch_fast: {describe(baseline)}")

        for copy in range(COPIES):
            shutil.copytree(arguments.corpus, copies / str(copy), copy_function=shutil.copyfile)
        for name, flags in ways.items():
            seconds, peaks = map(list, zip(*runs[name], strict=True))
            once, peak = statistics.median(seconds), statistics.median(peaks)
            print(f"prepare, {name}: {describe(seconds)}, {statistics.median(baseline) / once:.0%}; {peak:.0f} MB")
            longer, higher = run_prepare(copies, flags, output)
            print(
                f"  {COPIES} copies: {describe([longer], COPIES)}, {longer / once:.1f}x the time; "
                f"{higher:.0f} MB, {higher / peak:.2f}x the memory",
                flush=True,
            )
        for whole_word in (False, True):
            taken = batch_milliseconds(CorpusStore(output), ObjectiveSettings(whole_word=whole_word))
            print(f"A batch of 32 x 128{', whole words' if whole_word else ''}: {taken:.1f} ms")


if __name__ == "__main__":
    main()
