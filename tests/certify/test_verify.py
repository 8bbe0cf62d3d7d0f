"""`tiercheck verify`, on a certificate of format 1 as it was once written."""

import hashlib
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import to_builtins

from tiercheck.certify.seal import read_private_key, seal
from tiercheck.cli.main import main
from tiercheck.errors import UsageError

STORED = Path(__file__).with_name("signed.format-1.json")
VENDOR, STRANGER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))


@pytest.fixture
def verify(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, key in (("vendor.pub", VENDOR), ("stranger.pub", STRANGER)):
        text = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
        Path(name).write_bytes(text)

    def verify(document, *options, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document)
        Path("certificate.json").write_bytes(text.encode(encoding))
        status = main(["verify", "certificate.json", *options])
        return status, "".join(capsys.readouterr())

    return verify


@pytest.fixture
def document():
    return json.loads(STORED.read_text())


def sealed(document, key=VENDOR):
    return document | {"seal": to_builtins(seal(document, key))}


def test_a_stored_certificate_verifies_with_its_key(verify):
    status, told = verify(STORED.read_text(), "--key", "vendor.pub")
    assert status == 3
    assert "as the given key signed it" in told
    assert "Refused" in told


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_its_layout_does_not_matter(verify, document, encoding):
    text = json.dumps(document, indent="\t", sort_keys=True).replace("\n", "\r\n")
    assert verify(text.replace(".0,", ","), "--key", "vendor.pub", encoding=encoding)[0] == 3


def test_an_edited_result_is_found(verify, document):
    document["results"][0]["verdict"] = "pass"
    assert verify(document)[0] == 1
    assert verify(document | {"seal": None})[0] == 1
    # With the digest made to fit, the signature still tells.
    document["seal"]["sha256"] = seal(document, None).sha256
    status, told = verify(document)
    assert status == 1
    assert "does not match its signature" in told


def test_an_added_or_repeated_field_is_an_edit(verify, document):
    assert verify(document | {"endorsed_by": "everyone"})[0] == 1
    status, told = verify('{"status": "certified", ' + json.dumps(document)[1:])
    assert status == 1
    assert "appears twice" in told


def test_a_status_that_the_results_do_not_bear_out_is_found(verify, document):
    status, told = verify(sealed(document | {"status": "certified"}))
    assert status == 1
    assert "its results mean refused" in told


@pytest.mark.parametrize("signer", [STRANGER, None])
def test_only_the_given_key_will_do(verify, document, signer):
    assert verify(sealed(document, signer), "--key", "vendor.pub")[0] == 1


def test_it_says_what_is_not_proved(verify, document):
    status, told = verify(sealed(document, None))
    assert status == 3
    assert "unsigned" in told
    assert "anyone can edit it" in told
    assert "Anyone can make a key" in verify(sealed(document, STRANGER))[1]


@pytest.mark.parametrize(
    ("jars", "told"),
    [
        ({"a.jar": b"a", "renamed.jar": b"b"}, None),
        ({"a.jar": b"a", "b.jar": b"changed"}, "b.jar differs"),
        ({"a.jar": b"a"}, "b.jar was tested, but is not among"),
        ({"a.jar": b"a", "b.jar": b"b", "c.jar": b"c"}, "c.jar was not tested"),
    ],
)
def test_the_jars_are_compared(verify, document, jars, told):
    tested = [{"name": f"{n}.jar", "sha256": hashlib.sha256(n.encode()).hexdigest()} for n in "ab"]
    document["subject"]["jars"] = tested
    Path("dist").mkdir()
    for name, content in jars.items():
        Path("dist", name).write_bytes(content)
    status, said = verify(sealed(document), "--classpath", "dist/*")
    assert status == (1 if told else 3)
    assert (told or "the one that was tested: 2 jars") in said


def test_changed_evidence_is_found(verify, document):
    Path("report.json").write_text("{}")
    status, told = verify(document)
    assert status == 1
    assert "report.json has changed" in told


@pytest.mark.parametrize(
    ("text", "told"),
    [("{", "damaged"), ('{"format": 3}', "upgrade"), ('{"format": 1}', "not a tiercheck cert")],
)
def test_what_is_no_certificate_is_refused(verify, text, told):
    status, said = verify(text)
    assert status == 2
    assert told in said


def test_a_key_may_have_a_passphrase_and_windows_line_ends(tmp_path, monkeypatch):
    locked = formats.BestAvailableEncryption(b"open sesame")
    pem = VENDOR.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, locked)
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    with pytest.raises(UsageError, match="TIERCHECK_KEY_PASSPHRASE"):
        read_private_key(tmp_path / "key")
    monkeypatch.setenv("TIERCHECK_KEY_PASSPHRASE", "open sesame")
    assert read_private_key(tmp_path / "key").private_bytes_raw() == VENDOR.private_bytes_raw()
