import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiercheck.cli.main import main
from tiercheck.scenarios import steps
from tiercheck.scenarios.file import MAX_FILE_BYTES, format_scenario, read_scenario
from tiercheck.scenarios.strategies import TIERED_TOPIC, AllowedSteps, Opening, scenarios

ONE_NODE = Path(__file__).with_name("every-step.format-2.json")
ON_NODES = Path(__file__).with_name("every-node-step.format-2.json")


def scenario(**changes):
    return json.dumps({"format": 2, "steps": [{"step": "seal"}], **changes}).encode()


@given(
    drawn=st.sampled_from([1, 3]).flatmap(
        lambda nodes: scenarios(
            Opening(TIERED_TOPIC, [], nodes=nodes), AllowedSteps(min_steps=3, max_steps=8)
        )
    )
)
def test_a_saved_scenario_reads_back_the_same(drawn, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "drawn.json"
    path.write_text(format_scenario(drawn))
    assert read_scenario(path) == drawn


def test_every_step_is_in_the_union_that_files_and_strategies_go_by():
    defined = {
        each for each in vars(steps).values() if isinstance(each, type) and hasattr(each, "needs")
    }
    abstract = {steps._Step, steps.OnTopic, steps.OnPartition, steps.Outage}
    assert defined - abstract == set(steps.Step.__args__)


def test_a_file_with_the_steps_on_one_node_plays(capsys):
    assert main(["replay", str(ONE_NODE), "--target", "sim"]) == 0
    assert "No anomaly." in capsys.readouterr().out


def test_a_file_with_the_steps_on_nodes_plays(capsys):
    assert main(["replay", str(ON_NODES), "--target", "sim"]) == 0
    story = capsys.readouterr().out
    assert "node 1 is away; no answer; node 2 leads" in story
    assert "No anomaly." in story


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(encoding, tmp_path):
    path = tmp_path / "saved.json"
    path.write_bytes(ONE_NODE.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_scenario(path) == read_scenario(ONE_NODE)


def test_case_spaces_and_unquoted_settings_read_like_a_clean_file(tmp_path):
    typed = {
        "Format": "2",
        "nodes": 1.0,
        "settings": {
            " Cleanup.Policy": "Compact, Delete",
            "retention.ms": 5,
            "remote.storage.enable": False,
        },
        "steps": [{"step": " WRITE ", "codec": "LZ4", "records": [{"key": 2.0}]}],
    }
    (tmp_path / "typed.json").write_text(json.dumps(typed))
    assert read_scenario(tmp_path / "typed.json") == steps.Scenario(
        format=2,
        settings={
            "cleanup.policy": "compact,delete",
            "retention.ms": "5",
            "remote.storage.enable": "false",
        },
        steps=(steps.Write((steps.Put(2),), "lz4"),),
    )


BAD_FILES = {
    "is damaged": scenario()[:-9],
    "is not JSON": b"steps: []",
    "not a text file": b"\xff\x00\xfe",
    "not a scenario": b'{"format": 1, "target": {}, "results": []}',
    "format 4, and this release reads 2 and 3; upgrade": scenario(
        format=4, steps=[{"step": "new"}]
    ),
    'format 1, and this release reads 2 and 3; write "format": 3': scenario(format=1),
    "2 - at `$.nodes`": scenario(nodes=2),
    'elect needs "nodes": 3': scenario(steps=[{"step": "elect"}]),
    "kill is for one node": scenario(nodes=3, steps=[{"step": "kill"}]),
    "names a node twice": scenario(nodes=3, steps=[{"step": "reassign", "nodes": [1, 1]}]),
    "over the limit of 1048576 bytes": b" " * MAX_FILE_BYTES + scenario(),
    "length <= 1000": scenario(steps=[{"step": "seal"}] * 1001),
    "'sael' - at `$.steps[0].step`": scenario(steps=[{"step": "sael"}]),
    "unknown field `codek`": scenario(steps=[{"step": "write", "codek": "gzip"}]),
    "unknown setting 'retention.msec'": scenario(settings={"retention.msec": "1"}),
    "retention.ms cannot be 'soon'": scenario(settings={"retention.ms": "soon"}),
    "has one topic with one partition": scenario(nodes=3, partitions=2),
    "compression.type can be set only when": scenario(
        steps=[{"step": "reconfigure", "settings": {"compression.type": "lz4"}}]
    ),
    "and the limits are 500000": scenario(
        steps=[{"step": "write", "records": [{"count": 70_000}], "times": 8}]
    ),
    "power-loss needs the setting flush.messages=1": scenario(steps=[{"step": "power-loss"}]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(cause, tmp_path, capsys):
    (tmp_path / "bad.json").write_bytes(BAD_FILES[cause])
    assert main(["replay", str(tmp_path / "bad.json")]) == 2
    assert cause in capsys.readouterr().err
