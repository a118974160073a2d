"""Tell the user which files were skipped, and which documents could not be read."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from hf_bert_repro import console

Skipped = defaultdict[str, list[Path]]  # by reason

_LISTED = 3  # skipped files named for each reason
_MOST_PROBLEMS = 200  # each of these documents is named, because the user may want to mend it


def skipped_lines(skipped: Skipped) -> str:
    lines = []
    for reason, paths in skipped.items():
        lines += [f"{path} {reason}" for path in paths[:_LISTED]]
        if len(paths) > _LISTED:
            lines[-1] += f" (and {len(paths) - _LISTED:,} more like it)"
    return "".join(f"\n  {line}" for line in lines)


def problem_lines(problems: Mapping[str, str]) -> str:
    """Return a line for each document. Pictures and other binary files are only sampled, as skipped files are."""
    lines = []
    binary: Skipped = defaultdict(list)
    for name, problem in problems.items():
        if problem.startswith("is a binary file"):
            binary[problem].append(Path(name))
        else:
            lines.append(f"\n  {name} {problem}")
    return console.some(lines, _MOST_PROBLEMS, between="") + skipped_lines(binary)


def report_skipped(name: str, skipped: Skipped | None) -> None:
    if skipped:
        console.warn(f"Skipped in {name}:{skipped_lines(skipped)}")


def report_problems(problems: Mapping[str, str]) -> None:
    """Count and name the files that could not be read, or only in part. `problems` gives the reason for each name."""
    if problems:
        files = "1 file" if len(problems) == 1 else f"{len(problems):,} files"
        console.warn(f"{files} could not be read, in whole or in part:{problem_lines(problems)}")
