import pytest

from released.frozen import RELEASED
from tiercheck.catalogue.requirements import load_catalogue, parse_catalogue
from tiercheck.errors import HarnessError, UsageError
from tiercheck.report.folder import read_report

AREA = 'format = 1\n[[area]]\nid = "OFF"\ntitle = "Offsets"\n'
REQUIREMENT = """
[[requirement]]
id = "OFF-01"
level = "MUST"
scope = "portable"
since = "3.6.0"
title = "A title"
text = "A text."
source = "KIP-405"
"""
FILE = AREA + REQUIREMENT


def test_no_released_requirement_has_gone_missing():
    released = read_report(RELEASED / "runs/shard-1").share.catalogue
    assert released
    assert [name for name in released if name not in load_catalogue().requirements] == []


def test_five_areas_carry_a_promise():
    headlines = [area.id for area in load_catalogue().areas if area.promise]
    assert headlines == ["OFF", "TOMB", "LSO", "DEL", "FETCH"]


def test_titles_fit_a_table_of_80_columns():
    assert [r.id for r in load_catalogue().requirements.values() if len(r.title) > 55] == []


def test_find_forgives_case_and_spaces():
    assert load_catalogue().find(" lso - 02\n").id == "LSO-02"


def test_find_suggests_the_nearest():
    with pytest.raises(UsageError, match=r"unknown requirement 'LSO-2'; the nearest are LSO-02"):
        load_catalogue().find("LSO-2")


def test_select_takes_ids_and_areas_once_each_in_catalogue_order():
    tombstones = [name for name in load_catalogue().requirements if name.startswith("TOMB-")]
    assert load_catalogue().select("lso-02, TOMB,TOMB-03,") == (*tombstones, "LSO-02")


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ("", "names nothing"),
        (" , ", "names nothing"),
        ("OFF,TOM", "unknown area 'TOM'; .*TOMB"),
        ("OFF,LSO-99", "unknown requirement 'LSO-99'"),
    ],
)
def test_select_refuses(only, message):
    with pytest.raises(UsageError, match=message):
        load_catalogue().select(only)


def test_the_digest_follows_the_content_and_not_the_comments():
    texts = FILE, FILE + "# remark", FILE.replace("MUST", "MAY")
    first, commented, changed = (parse_catalogue(text, origin="f").digest for text in texts)
    assert first == commented != changed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE.replace("format = 1", "format = 2"), "expected format = 1, found 2"),
        (FILE + REQUIREMENT, "more than one entry has the ID OFF-01"),
        (FILE.replace("OFF-01", "ON-01"), "does not begin with an area"),
        (FILE.replace("3.6.0", "soon"), "is no release"),
        (FILE.replace("A text.", " "), "text is empty"),
        (FILE + "levle = 1", "unknown field `levle`"),
        (FILE + "[", "f: "),
    ],
    ids=["format", "repeated", "area", "since", "empty", "misspelt", "syntax"],
)
def test_a_faulty_catalogue_is_refused(text, message):
    with pytest.raises(HarnessError, match=message):
        parse_catalogue(text, origin="f")
