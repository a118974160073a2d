"""Compare what a command gives today with what a release recorded."""

import json
from pathlib import Path

from tests.support.records import assert_holds

CLOSE = 1e-3  # fp32 on another CPU
ROUGHLY = 0.1  # where the precision and the dropout masks are the machine's choice


def files(folder, *patterns):
    """The content of each file, and when it was written."""
    paths = [path for pattern in patterns or ["*"] for path in Path(folder).rglob(pattern) if path.is_file()]
    assert paths
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def assert_use_is_unchanged(name, case, run):
    """Check that the model in the folder `name` predicts the same, and would be published with the same files."""
    assert_holds(run(case["predict"]["command"]), case["predict"]["printed"], CLOSE)
    assert_publishable(name, case, run)


def assert_publishable(name, case, run):
    Path(name, "README.md").unlink()  # so that the card is made from run.json and recipe.yaml
    [found], expected = run(f"publish {name} someone/{name} --dry-run"), case["published"]
    assert found.keys() >= expected.keys()
    assert {file for file in expected["files"] if not file.endswith((".py", ".png"))} <= set(found["files"])
