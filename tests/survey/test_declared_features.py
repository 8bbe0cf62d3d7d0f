"""What a target file or a flag says that a broker has or lacks."""

import re

import pytest

from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.runner.options import RunOptions
from tiercheck.runner.target_choice import choose_target
from tiercheck.targets.survey.given import declared_features
from tiercheck.targets.target_file.target import target_of_file

COMMAND = '[command]\nrun = ["acme", "${port}"]\n'
MINIO = '[store]\nkind = "minio"\n'


@pytest.fixture
def given(tmp_path):
    def given(text):
        (path := tmp_path / "acme.toml").write_text(text)
        return target_of_file(path, load_catalogue())._given

    return given


def test_names_read_as_people_type_them_and_as_reports_show_them():
    has, _ = declared_features(["Time_Retention, ListOffsets -3", "compaction segments", ""], [])
    wanted = ("TIME_RETENTION", "MAX_TIMESTAMP", "COMPACTION", "SEGMENTS")
    assert has == {Capability[name] for name in wanted}


def test_a_declaration_carries_over_to_what_goes_with_it():
    has, lacks = declared_features(["transactions"], ["tiering"])
    assert Capability.IDEMPOTENCE in has
    assert {Capability.LOCAL_TIER, Capability.TIERED_COMPACTION} < lacks
    assert Capability.COMPACTION not in lacks


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'has = ["teiring"]\n{COMMAND}', "feature in has 'teiring'; the nearest are tiering"),
        (f'has = "tiering"\nlacks = "Tiering"\n{COMMAND}', "tiering is in both has and lacks"),
        (f'has = "local-tier"\nlacks = "tiering"\n{COMMAND}', "local-tier, which needs tiering"),
        (f'claims = "LSO"\nlacks = "tiering"\n{COMMAND}', "which the claim of LSO needs"),
        (f'lacks = "local-start"\n{COMMAND}[tiering]\ncold_read = "local-start"', "cold_read ="),
        (f'has = "time-retention"\n{COMMAND}[setting_names]\n"retention.ms" = []', "is no retent"),
    ],
)
def test_a_contradiction_or_a_misspelling_is_refused(given, text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        given(text)


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (f'like = "kafka:4.4.0"\n{COMMAND}', Capability.SIZE_RETENTION),
        (f'claims = "all"\n{COMMAND}', Capability.LAST_TIERED),
        (f'claims = "TOMB"\n{COMMAND}', Capability.COMPACTION),
        (COMMAND + MINIO, Capability.TIERING),
        (f'{COMMAND}[setting_names]\n"retention.ms" = "keep"', Capability.TIME_RETENTION),
    ],
)
def test_a_file_implies_features(given, text, feature):
    assert feature in given(text).implied
    assert not given(COMMAND).implied


def test_flags_declare_features_of_a_running_cluster():
    options = RunOptions(bootstrap="127.0.0.1:1", has=["compaction"], lacks=["tiering,segments"])
    given = choose_target(options, load_catalogue())._given
    assert given.has == {Capability.COMPACTION}
    assert {Capability.TIERING, Capability.SEGMENTS} < given.lacks
    with pytest.raises(UsageError, match="--has needs --bootstrap"):
        choose_target(RunOptions(has=["tiering"]), load_catalogue())
