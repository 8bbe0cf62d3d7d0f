"""A target file's known issue says what it does to users, and where it was seen."""

import pytest

from released.frozen import MANUAL
from tiercheck.catalogue.known_issues import was_tried_on
from tiercheck.catalogue.model import Impact
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.targets.target_file.target import target_of_file


def issue_with(tmp_path, keys):
    text = "".join((MANUAL / name).read_text() for name in ("acme.toml", "known-issue.toml"))
    (file := tmp_path / "acme.toml").write_text(text + keys)
    (issue,) = target_of_file(file, load_catalogue()).known_issues()
    return issue


def test_an_entry_can_go_stale_only_where_it_was_seen(tmp_path):
    issue = issue_with(tmp_path, 'impact = "stalls"\nseen_on = ["2.0"]\n')
    assert issue.impact is Impact.STALLS
    assert [was_tried_on(issue, version) for version in ("2.0", "2.1")] == [True, False]


def test_a_sighting_outside_its_versions_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"seen on 3\.0, outside its versions"):
        issue_with(tmp_path, 'seen_on = ["3.0"]\n')
