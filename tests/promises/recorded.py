"""What `make.py` recorded of each release, as test cases."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.promises.breaks import BREAKS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/interface.json"))
assert RELEASES, "No release is recorded"


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_record(release, file):
    """Return what the release recorded in this file, with the new values of the deliberate breaks."""
    record = read_json(release / file)
    for revision in (revision for each in BREAKS for revision in each.revisions):
        if release.name in revision.releases and file == revision.file:
            *parents, last = revision.keys
            reduce(getitem, parents, record)[last] = revision.new
    return record


def _sections(file, section):
    """Return each release that has this section, with the section. Earlier ones lack the formats that came later."""
    records = {release: read_record(release, file) for release in RELEASES}
    found = [(release, record[section]) for release, record in records.items() if section in record]
    assert found, f"No release records {section}"
    return found


def each_release(file, section):
    """Give a test the `release`'s folder, and one section of its record as `case`."""
    cases = [pytest.param(release, case, id=release.name) for release, case in _sections(file, section)]
    return pytest.mark.parametrize(("release", "case"), cases)


def each_entry(file, section):
    """The same, once for each entry of the section, with its `name`."""
    cases = [
        pytest.param(release, name, case, id=f"{release.name}-{name}")
        for release, entries in _sections(file, section)
        for name, case in entries.items()
    ]
    return pytest.mark.parametrize(("release", "name", "case"), cases)
