"""Every check of a RemoteStorageManager fails on a plugin with the defect that it looks for."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest

import tiercheck_suites.plugin
from tiercheck.catalogue.model import Level
from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.certify.certificate import Certificate, Status
from tiercheck.certify.samples import broken_variants
from tiercheck.report.model import Verdict


@dataclass(frozen=True)
class Caught:
    kind: str  # a pattern for the violation's
    by: str  # a pattern for the names of the checks that must fail
    stage: str
    flags: tuple[str, ...]
    is_slow: bool


def caught(kind: str, by: str, *flags: str, stage: str = "direct", slow: bool = False) -> Caught:
    return Caught(kind, by, stage, flags, slow or stage != "direct")


_SHORT_WAIT = ("--call-timeout", "5s")
_MISBEHAVING = {
    "hangs": caught("hang", "absent_transaction_index", *_SHORT_WAIT),
    "exits": caught("jvm-exit", "unknown_segment"),
    "runs-out-of-memory": caught("out-of-memory", "end_past_the_data"),
    "floods-output": caught("output-flood", "empty_index"),
}
# Their checks come after those above, and are enough for each worker to get one.
_LATER = ("RSM-01", "RSM-03", "RSM-35")
_CAUGHT = _MISBEHAVING | {
    "hidden-constructor": caught("call-failed", "loads_as_in_a_broker"),
    "lazy-class-loading": caught("call-failed", "context_class_loader", slow=True),
    "broker-id-as-string": caught("call-failed", "takes_the_settings"),
    "vague-refusal": caught("unnamed-setting", "missing_setting", slow=True),
    "logs-settings": caught("secret-logged", "no_secret"),
    "write-behind": caught("call-failed", "outlives_its_inputs"),
    "consumes-the-log": caught("changed-input", "leaves_its_inputs"),
    "length-for-end": caught("wrong-length", "open_ended"),
    "exclusive-end": caught("wrong-length", "end_position"),
    "end-overflow": caught("wrong-length", "end_past_the_data"),
    "ignores-reversed-range": caught("invalid-range", "invalid_range"),
    "wrong-index": caught("wrong-length", "each_index"),
    "empty-index-as-absent": caught("call-failed", "empty_index", slow=True),
    "null-for-absent-index": caught("wrong-exception", "absent_transaction_index"),
    "absence-as-failure": caught("wrong-exception", "unknown_segment", slow=True),
    "failure-as-absence": caught("failure-as-absence", "failed_read|bad_link", stage="faults"),
    "cut-body-as-end": caught("wrong-length", "failed_read", stage="faults"),
    "interrupt-as-end": caught("wrong-length", "interrupted", stage="direct,faults"),
    "never-overwrites": caught("wrong-bytes|call-failed", "repeated_copy"),
    "key-without-segment-id": caught("wrong-bytes", "same_offsets"),
    "delete-does-nothing": caught("wrong-exception", "deleted_segment_is_gone", slow=True),
    "deletes-only-the-manifest": caught("orphan-object", "removes_exactly"),
    "delete-needs-a-copy": caught("call-failed", "delete_can_be_repeated", slow=True),
    "check-then-delete": caught("call-failed", "two_brokers_can_delete", slow=True),
    "delete-needs-custom-metadata": caught("orphan-object", "never_recorded"),
    "delete-needs-the-manifest": caught("orphan-object", "partial_copy", stage="faults"),
    "upload-left-open": caught("open-upload", "multipart", stage="faults"),
    "unchecked-write-failure": caught("wrong-exception", "failed_write", stage="faults"),
    "swallowed-key-failure": caught("wrong-exception", "failed_delete", stage="faults"),
    "never-retriable": caught("wrong-exception", "retriable", stage="faults"),
    "no-timeout": caught("hang", "store_is_silent", "--call-timeout", "15s", stage="faults"),
    "null-custom-metadata": caught("null-optional", "optional_that_fits"),
    "path-in-custom-metadata": caught("large-metadata", "optional_that_fits", slow=True),
    "key-with-broker-id": caught("call-failed", "stored_metadata"),
    "ignores-stored-prefix": caught("call-failed", "wins_over_the_settings"),
    "shared-staging-file": caught("call-failed|wrong-bytes", "many_threads", slow=True),
    "leaked-stream": caught("leak", "half_read", slow=True),
    "freed-only-by-close": caught("leak", "drained_stream", slow=True),
    "second-close-throws": caught("call-failed", "closed_twice", slow=True),
    "drains-on-close": caught("drained-on-close", "early_close", stage="faults"),
    "segment-in-the-heap": caught("out-of-memory", "default_size", slow=True),
    "offset-as-int": caught("call-failed", "legal_name", slow=True),
    "key-without-ids": caught("wrong-bytes", "namesakes"),
    "close-removes-copies": caught("call-failed", "close_keeps"),
    "unchecked-log": caught("silent-damage", "damaged_object", slow=True),
    "locale-in-key": caught("call-failed", "locale", slow=True),
    "part-count-overflow": caught("call-failed", "largest_segment", "--profile", "full", slow=True),
    "close-needs-configure": caught("call-failed", "close_can_be_repeated", slow=True),
    "close-drops-queued-copies": caught("call-failed", "calls_in_flight", slow=True),
    "leaked-thread": caught("leaked-threads", "stops_its_threads", slow=True),
    "cache-by-offset": caught("wrong-bytes|wrong-length|wrong-exception", "model", slow=True),
    "drops-transaction-index": caught("unexpected-record", "evicted_records", stage="broker"),
}


def _certify(
    name: str, stage: str, only: list[str], out: Path, *flags: str
) -> tuple[int, Certificate]:
    command = [str(Path(sys.executable).with_name("tiercheck")), "certify", "--mutant", name]
    command += ["--stage", stage, "--only", ",".join(only), *_CAUGHT[name].flags, *flags]
    run = subprocess.run(
        [*command, "--seed", "1", "--out", out], capture_output=True, text=True, timeout=900
    )
    print(run.stdout, run.stderr)
    certificate = msgspec.json.decode((out / "certificate.json").read_bytes(), type=Certificate)
    return run.returncode, certificate


@pytest.mark.certify
@pytest.mark.parametrize(
    "name",
    [
        # CI has time for a fifth of them; `make soak` tries the rest.
        pytest.param(name, marks=[pytest.mark.soak] if caught.is_slow or index % 5 else [])
        for index, (name, caught) in enumerate(_CAUGHT.items())
    ],
)
def test_a_variant_fails_for_the_right_reason(name: str, tmp_path: Path) -> None:
    _expect_it_caught(name, tmp_path)


@pytest.mark.certify
@pytest.mark.parametrize(
    ("name", "cloud"),
    [
        pytest.param(name, cloud, marks=[] if name == "never-retriable" else [pytest.mark.soak])
        for name, variant in broken_variants().items()
        for cloud in ("azure", "gcs")
        # GCS keeps nothing of an upload that is left open.
        if variant.backend == "s3" and (name, cloud) != ("upload-left-open", "gcs")
    ],
)
def test_a_slip_with_faults_is_caught_on_every_cloud(name: str, cloud: str, tmp_path: Path) -> None:
    _expect_it_caught(name, tmp_path, "--store", cloud)


def _expect_it_caught(name: str, tmp_path: Path, *flags: str) -> None:
    wanted, breaks = _CAUGHT[name], broken_variants()[name].breaks
    is_must = load_whole_catalogue().requirements[breaks].level is Level.MUST
    # A run in which nothing passes exits as incomplete, so a SHOULD needs company.
    sound = _LATER if name in _MISBEHAVING else () if is_must else ("RSM-03",)
    stage = f"direct,{wanted.stage}" if sound else wanted.stage

    exit_code, certificate = _certify(name, stage, [breaks, *sound], tmp_path / "run", *flags)

    results = {result.requirement: result for result in certificate.results}
    verdicts = {each: result.verdict for each, result in results.items()}
    assert verdicts == {breaks: Verdict.FAIL} | dict.fromkeys(sound, Verdict.PASS)
    kinds: dict[str, set[str]] = {}
    for check in results[breaks].checks:
        if re.search(wanted.by, check.check):
            found = kinds.setdefault(check.check.partition("[")[0], set())
            found.update(v.kind for v in check.violations if check.verdict is Verdict.FAIL)
    assert kinds
    for check_name, found in kinds.items():
        assert any(re.fullmatch(wanted.kind, kind) for kind in found), (check_name, found)
    ending = (1, Status.REFUSED) if is_must else (0, Status.INCOMPLETE)
    assert (exit_code, certificate.status) == ending


def test_every_variant_is_tried() -> None:
    assert set(_CAUGHT) == set(broken_variants())


def test_every_check_has_a_variant_that_fails_it() -> None:
    files = Path(tiercheck_suites.plugin.__file__).parent.glob("test_*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    checks = re.findall(r'@requirement\("(RSM-\d+)"\).*?^def (\w+)', source, re.DOTALL | re.M)
    tried = [(broken_variants()[name].breaks, each.by) for name, each in _CAUGHT.items()]
    assert checks
    assert [
        check
        for requirement, check in checks
        if not any(requirement == breaks and re.search(by, check) for breaks, by in tried)
    ] == []
