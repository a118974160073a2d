"""What `make.py` recorded of each release, as test cases."""

import json
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/interface.json"))
assert RELEASES, "No release is recorded"


def read_json(path):
    return json.loads(Path(path).read_bytes())


def each_release(file, section):
    """Give a test the `release`'s folder, and one section of its record as `case`."""
    cases = [pytest.param(release, read_json(release / file)[section], id=release.name) for release in RELEASES]
    return pytest.mark.parametrize(("release", "case"), cases)


def each_entry(file, section):
    """The same, once for each entry of the section, with its `name`."""
    cases = [
        pytest.param(release, name, case, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, case in read_json(release / file)[section].items()
    ]
    return pytest.mark.parametrize(("release", "name", "case"), cases)
