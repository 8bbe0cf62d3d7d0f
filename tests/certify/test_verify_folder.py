"""`tiercheck verify`, on the folder that `certify` writes and on one that an earlier one wrote."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from tiercheck.certify import issuing
from tiercheck.certify.certificate import Certificate, StageResult, StageStatus, Status
from tiercheck.cli.main import main
from tiercheck.report import model
from tiercheck.report.folder import RunFolder
from tiercheck.report.model import FORMAT, Report, TargetInfo

EARLIER = Path(__file__).with_name("format-1")  # as it was issued, with a page outside its seal


@pytest.fixture
def verify(capsys):
    return lambda path: (main(["verify", str(path)]), " ".join(capsys.readouterr().out.split()))


@pytest.fixture
def issue(tmp_path, monkeypatch):
    """Issues a signed certificate for the stored results, without running their checks again."""

    def issue(**changes):
        stored = msgspec.json.decode((EARLIER / "certificate.json").read_bytes(), type=Certificate)
        whole = {
            "status": Status.CERTIFIED,
            "reasons": (),
            "not_selected": (),
            "stages": (StageResult("direct", StageStatus.PASSED),),
            "method": replace(stored.method, only=None),
        }
        certificate = replace(stored, **whole | {k: v(stored) for k, v in changes.items()})
        monkeypatch.setattr(issuing, "_certificate", lambda run, report: certificate)
        claimed = RunFolder(tmp_path / "out", "certify")
        for name in ("evidence/jvm.log", "evidence/pytest.log", "allure-results/result.json"):
            (claimed.path / name).parent.mkdir(exist_ok=True)
            (claimed.path / name).write_text("{}")
        target = TargetInfo("plugin", "", "")
        report = Report(format=FORMAT, target=target, seed=1, results=certificate.results)
        run = SimpleNamespace(folder=claimed.path, claimed=claimed)
        issuing.issue(run, report, Ed25519PrivateKey.generate())
        return claimed.path

    return issue


def test_only_an_intact_certified_one_exits_0(issue, verify):
    assert verify(issue())[0] == 0
    status, told = verify(EARLIER)
    assert status == 3
    assert told.startswith("The plugin is not certified")


def test_an_edit_of_any_file_is_found(issue, verify):
    folder = issue()
    files = [p for p in folder.rglob("[!.]*") if p.is_file() and p.name != "certificate.json"]
    assert len(files) == 9
    for path in files:
        issued = path.read_bytes()
        path.write_bytes(issued + b" ")
        status, told = verify(folder)
        assert (status, f"{path.name} has changed" in told) == (1, True)
        path.unlink()
        status, told = verify(folder)
        assert (status, f"{path.name} is missing" in told) == (1, True)
        path.write_bytes(issued)
    assert verify(folder / "certificate.html")[0] == 0


def test_an_added_file_is_refused_among_the_logs_and_named_elsewhere(issue, verify):
    folder = issue()
    (folder / "vendor.pub").touch()
    status, told = verify(folder)
    assert (status, "not covered by it: vendor.pub" in told) == (0, True)
    (folder / "evidence/praise.log").touch()
    assert verify(folder)[0] == 1


def test_a_link_to_another_page_is_an_edit(issue, verify):
    page = issue() / "certificate.html"
    page.unlink()
    page.symlink_to(EARLIER / "certificate.html")
    assert verify(page.parent)[0] == 1


def test_a_dropped_signature_is_an_edit(issue, verify):
    path = issue() / "certificate.json"
    document = json.loads(path.read_text())
    del document["seal"]["signature"]
    path.write_text(json.dumps(document))
    assert verify(path)[0] == 1


def test_it_may_be_published_alone(issue, verify, tmp_path):
    status, told = verify(shutil.copy(issue() / "certificate.json", tmp_path))
    assert (status, "not compared: certificate.html" in told) == (0, True)


def test_the_page_says_how_many_checks_ran(issue):
    gap = (model.LeftOutCheck("test_more", "it is in the full profile"),)
    folder = issue(results=lambda stored: (replace(stored.results[1], left_out=gap),))
    assert "1 of 2 checks ran" in (folder / "certificate.html").read_text()


def test_an_earlier_page_is_compared_too(verify, tmp_path):
    folder = shutil.copytree(EARLIER, tmp_path / "copy")
    document = json.loads((folder / "certificate.json").read_text())
    document["method"]["limits"]["call_timeout_s"] = 30.0
    (folder / "certificate.json").write_text(json.dumps(document, sort_keys=True))
    status, told = verify(folder)
    assert (status, "As they were issued: certificate.html" in told) == (3, True)
    page = folder / "certificate.html"
    page.write_text(page.read_text().replace("Not certified", "Certified"))
    status, told = verify(folder)
    assert (status, "certificate.html has changed" in told) == (1, True)
    (folder / "certificate.json").write_text(json.dumps(document | {"seal": None}))
    assert verify(folder)[0] == 1
