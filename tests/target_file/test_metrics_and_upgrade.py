"""The tables `[metrics]` and `[upgrade]`."""

from pathlib import Path

import pytest

from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.targets.target_file.operating import before_the_upgrade, series_in
from tiercheck.targets.target_file.target import target_of_file
from tiercheck.wire.metrics import Metric

COMMAND = '[command]\nrun = ["acme", "${port}", "${data_dir}"]\n'
METRICS = '[metrics]\nurl = "http://127.0.0.1:1/metrics"\n'


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "acme.toml").write_text(text)
        return target_of_file(path, load_catalogue())

    return read


def test_the_manuals_examples_are_valid(read):
    manual = (Path(__file__).parents[2] / "docs/metrics-and-upgrades.md").read_text()
    target = read(COMMAND + "".join(p.partition("```")[0] for p in manual.split("```toml\n")[1:]))
    assert series_in(target.described.metrics)[Metric.COPY_ERRORS].labels == {"result": "error"}
    assert "MET" in target.claimed_areas(frozenset())
    older = before_the_upgrade(target.described, "1.9")
    assert older.command.run[0] == "/opt/acme-1.9/bin/acme"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (METRICS + 'names.RemoteCopyLagByte = "x"', "the nearest is RemoteCopyLagBytes"),
        (METRICS + 'names.RemoteCopyLagBytes = "sum(x)"', "must name a series"),
        ('[metrics]\nurl = ["http://a", "http://b"]', "one URL"),
        ('[upgrade]\nimage = "acme:1"', "needs run"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(COMMAND + text)


def test_an_upgrade_needs_its_table(read):
    with pytest.raises(UsageError, match=r"\[upgrade\] table"):
        read(COMMAND).upgrade_from("1.9")


def test_an_upgrade_to_the_same_start_is_refused(read):
    text = COMMAND + '[upgrade]\nrun = ["${upgrade_from}", "${port}", "${data_dir}"]'
    with pytest.raises(UsageError, match="nothing would be upgraded"):
        read(text).upgrade_from("acme")
