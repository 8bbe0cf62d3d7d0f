"""One certificate for several stores and releases, its shards, and what a failure shows."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from runner.support import TIERCHECK
from tiercheck.cli.main import main
from vendor import certificate_in, tiercheck

EXAMPLE = Path(__file__).parents[2] / "examples/plugin-build"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--sample s3,azure --store gcs", "fit no --store"),
        ("--sample s3 --store minio,gcs", "no settings have the placeholders of --store gcs"),
        ("--sample s3,blob", "unknown backend"),
        ("--sample s3 --kafka 4.4.0,four", "four"),
        ("--sample s3,gcs --shard 3/2", "--shard takes I/N"),
        ("--sample dir --env NOT_SET_ANYWHERE", "is not set"),
        ("--sample dir --env NAME=c4nary", "not its value"),
        ("--sample dir --jvm-option Xmx1g", "begins with a dash"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(arguments, problem, tmp_path, capsys):
    assert main(["certify", *arguments.split(), "--out", str(tmp_path / "out")]) == 2
    said = capsys.readouterr().err
    assert problem in said
    assert "c4nary" not in said
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("cloud", "tool"), [("azure", "npm"), ("gcs", "go")])
@pytest.mark.soak
def test_an_emulator_that_cannot_be_provisioned_is_exit_2_with_the_cause(tmp_path, cloud, tool):
    (broken := tmp_path / tool).write_text(
        '#!/bin/sh\n[ "$1" = version ] && echo go1.99 || exit 7\n'
    )
    broken.chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "TIERCHECK_CACHE": str(tmp_path / "cache"),
    }
    command = [TIERCHECK, "run", "--store", cloud, "--only", "OFF-01", "--out", tmp_path / "out"]
    ran = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 2
    assert "exited with code 7" in ran.stderr


@pytest.mark.certify
def test_shards_join_into_one_signed_certificate_that_shows_any_edit(tmp_path):
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    for shard in "12":
        options = f"--sample azure,gcs --only RSM-03 --stage direct --shard {shard}/2 --out {shard}"
        assert tiercheck(tmp_path, "certify", *options.split()).returncode == 0
    assert certificate_in(tmp_path / "1")["reasons"][-1] == "not run: 2-gcs-kafka-4.4.0"
    assert "both hold" in tiercheck(tmp_path, "certify", "--merge", "1", "1").stderr

    merged = tiercheck(
        tmp_path, "certify", "--merge", "2", "1", "--sign", "key.pem", "--out", "all"
    )
    assert merged.returncode == 3  # since only a part was run
    matrix = certificate_in(tmp_path / "all")
    assert [cell["name"] for cell in matrix["cells"]] == matrix["planned"]
    assert matrix["seal"]["signature"]["public_key"] == matrix["signer"]
    assert "is intact" in tiercheck(tmp_path, "verify", "all").stdout

    with (tmp_path / "all/2-gcs-kafka-4.4.0/report.json").open("a") as report:
        report.write(" ")
    assert (
        "2-gcs-kafka-4.4.0/report.json has changed" in tiercheck(tmp_path, "verify", "all").stdout
    )
    (tmp_path / "alone.json").write_text(json.dumps(matrix | {"status": "certified"}))
    assert "its results mean incomplete" in tiercheck(tmp_path, "verify", "alone.json").stdout


@pytest.mark.certify
def test_a_failure_shows_its_trace_and_its_requests_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "c4nary-of-the-environment")
    options = "--mutant never-retriable --store azure --only RSM-24 --stage faults --out out"
    given = ["--env", "VENDOR_TOKEN", "--jvm-option=-Dvendor.password=c4nary-of-a-property"]
    ran = tiercheck(tmp_path, "certify", *options.split(), *given)
    (result,) = certificate_in(tmp_path / "out")["results"]
    detail = next(check["detail"] for check in result["checks"] if check["verdict"] == "fail")
    assert "    at tiercheck.sample.Rest.send(" in detail
    assert "injected: " in detail
    files = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    for text in (b"c4nary", b"sig="):
        assert not any(text in each for each in (ran.stdout.encode(), *files))


@pytest.mark.soak
def test_the_sample_is_certified_on_each_cloud_and_release_with_its_costs(tmp_path):
    options = "--sample s3,azure,gcs --kafka 4.4.0,3.9.2 --seed 1 --out out"
    assert (
        subprocess.run(
            [TIERCHECK, "certify", *options.split()], cwd=tmp_path, check=False
        ).returncode
        == 0
    )
    matrix = certificate_in(tmp_path / "out")
    assert (matrix["status"], len(matrix["cells"])) == ("certified", 6)
    for cell in matrix["cells"]:
        ratios = {each["name"]: each["ratio"] for each in cell["certificate"]["measures"]["costs"]}
        assert ratios["upload_requests"] == ratios["replay_requests"] == 1
        assert bool(cell["shares_with"]) == (cell["kafka_version"] == "3.9.2")


@pytest.mark.soak
def test_the_maven_example_certifies_its_plugin(tmp_path):
    shutil.copytree(EXAMPLE, project := tmp_path / "project")
    sample = Path(__file__).parents[2] / "harness/tiercheck"
    for folder in ("certify/sample_plugin", "stores/azure/sample"):
        shutil.copytree(sample / folder, project / "src/main/java", dirs_exist_ok=True)
    path = {"PATH": f"{Path(TIERCHECK).parent}:{os.environ['PATH']}"}
    subprocess.run(
        ["mvn", "--batch-mode", "--quiet", "verify"], cwd=project, env=os.environ | path, check=True
    )
    assert certificate_in(project / "target/certificate")["status"] == "certified"
