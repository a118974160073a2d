"""Each deliberate break has an upgrade step in the changelog and a test of its new behaviour, and still applies."""

import re
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.promises.breaks import BREAKS
from tests.promises.recorded import RELEASES, read_json, read_record

ROOT = Path(__file__).parents[2]
REVISIONS = [revision for each in BREAKS for revision in each.revisions]


def breaking_changes():
    """Return the bold opening and the remaining text of each such entry in the changelog."""
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    sections = re.findall(r"^### Breaking changes\n(.*?)(?=^#{2,3} |\Z)", changelog, re.MULTILINE | re.DOTALL)
    items = [" ".join(item.split()) for item in re.findall(r"^- (.*(?:\n  .*)*)", "".join(sections), re.MULTILINE)]
    return [item.removeprefix("**").partition("**")[::2] for item in items]


def test_the_changelog_lists_the_same_breaks():
    assert sorted(opening for opening, _ in breaking_changes()) == sorted(each.entry for each in BREAKS)


def test_each_break_has_an_upgrade_step():
    assert [opening for opening, text in breaking_changes() if not re.search(r"Upgrade: \S+ \S+", text)] == []


def test_each_break_names_a_test_that_exists():
    sources = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    defined = set(re.findall(r"^def (test_\w+)\(", sources, re.MULTILINE))
    assert [each.test for each in BREAKS if each.test not in defined] == []


@pytest.mark.parametrize("revision", REVISIONS, ids=lambda revision: "/".join(map(str, revision.keys)))
def test_a_revision_replaces_what_the_release_recorded(revision):
    """The other tests then expect the new value, so they fail if the old behaviour comes back."""
    assert revision.old != revision.new
    folders = {release.name: release for release in RELEASES}
    for name in revision.releases:
        assert reduce(getitem, revision.keys, read_json(folders[name] / revision.file)) == revision.old
        assert reduce(getitem, revision.keys, read_record(folders[name], revision.file)) == revision.new
