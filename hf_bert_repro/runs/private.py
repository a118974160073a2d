"""The folder beside a run's own, for what holds the user's text. A model folder can then be zipped and passed on."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from hf_bert_repro.console import notice, warn
from hf_bert_repro.io.disk import write_text, writing
from hf_bert_repro.io.outputs import check_output, remove_output, replacing_output

SUFFIX = "-private"
PREDICTIONS = "predictions*.json*"  # in a run's folder until it is finished


class PrivateFolder:
    """It follows the rule for any output: a file in it is replaced only if we wrote it and it has not changed."""

    def __init__(self, output: Path) -> None:
        named = output if output.name not in ("", "..") else output.resolve()
        self.path = named.with_name(named.name + SUFFIX) if named.name else named / SUFFIX

    def check(self, *patterns: str) -> None:
        """Refuse, before any work, if the run would have to replace a file of the user's with one of these."""
        for path in self._files(patterns):
            check_output(path)
        home = self.path if self.path.exists() else next(each for each in self.path.parents if each.exists())
        if not (home.is_dir() and os.access(home, os.W_OK)):
            warn(f"{self.path} cannot be written, so the run will keep only its model, and no predictions.")

    def take_files(self, files: Iterable[Path]) -> None:
        """Copy files in, under their own names."""
        if (files := list(files)) and self._make():
            for path in files:
                self._copy(path, self.path / path.name)

    def take_folder(self, folder: Path, name: str, *, without: str | None = None) -> None:
        """Copy a folder in as `name`, in place of the files that an earlier run left under that name."""
        if not (folder.is_dir() and self._make()):
            return
        for path in self._files([name]):
            remove_output(path)
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.is_symlink() and not (without and path.match(without)):
                self._copy(path, self.path / name / path.relative_to(folder))

    def announce(self) -> None:
        if names := sorted(path.name for path in self.path.glob("[!.]*")):
            notice(f"What holds your text is beside it, in {self.path}: {', '.join(names)}.")

    def _copy(self, source: Path, target: Path) -> None:
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing_output(target) as draft:
            shutil.copyfile(source, draft)

    def _files(self, patterns: Iterable[str]) -> Iterator[Path]:
        for path in [path for pattern in patterns for path in self.path.glob(pattern)]:
            yield from sorted(inner for inner in path.rglob("*") if inner.is_file()) if path.is_dir() else [path]

    def _make(self) -> bool:
        try:
            self.path.mkdir(exist_ok=True)
        except OSError:
            return False
        if not os.access(self.path, os.W_OK):
            return False
        if not (self.path / ".gitignore").exists():
            write_text(self.path / ".gitignore", "*\n")
            write_text(self.path / ".private", "This folder holds text that a model was trained or scored on.\n")
        return True
