"""Compare encoders as default teachers, by a logistic regression on their frozen vectors and by their speed.

    OMP_NUM_THREADS=1 python -m benchmarks.teachers DATA --output DIR

The settings are the leaderboard's, scored on up to 500 dev rows. No prompt is added, since a tuned teacher has none.
Each finished result is kept, so the same command resumes.
"""

import argparse
import json
import math
import statistics
from dataclasses import replace
from pathlib import Path

from benchmarks.leaderboard import MINILM, MULTILINGUAL, SETTINGS, Job, frozen
from hf_bert_repro.tasks.data.splits import Split

MOST_SCORED = 500
CANDIDATES = {
    ("banking77", "hwu64", "emotion", "trec"): (
        MINILM,
        "sentence-transformers/all-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
    ),
    ("german-tweets", "eprstmt"): (MULTILINGUAL, "google-bert/bert-base-multilingual-cased"),
}


class SampledJob(Job):
    def rows(self) -> tuple[Split, Split]:
        train, scored = super().rows()
        return train, replace(scored, examples=scored.examples[:: math.ceil(len(scored.examples) / MOST_SCORED)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    for names, encoders in CANDIDATES.items():
        print(f"\n| Encoder | {' | '.join(names)} | Mean | Texts a second |\n{'|---' * (len(names) + 3)}|")
        for encoder in encoders:
            results = []
            for name in names:
                (folder := options.output / name).mkdir(parents=True, exist_ok=True)
                if not (path := folder / f"{Path(encoder).name}.json").exists():
                    job = SampledJob(replace(SETTINGS[name], encoder=encoder), options.data, folder, "dev", None, None)
                    path.write_text(json.dumps(frozen(job)))
                results.append(json.loads(path.read_bytes()))
            scores = [100 * each["score"] for each in results]
            shown = " | ".join(f"{score:.1f}" for score in [*scores, statistics.mean(scores)])
            print(f"| `{encoder}` | {shown} | {statistics.median(each['speed'] for each in results):,.0f} |")


if __name__ == "__main__":
    main()
