"""The Azure set-ups that Aiven's plugin refuses, and the rules on a running broker's settings."""

import pytest

from tiercheck.catalogue.conditions import Settings
from tiercheck.inspection.inspector import inspect_file, inspect_live

AIVEN = "io.aiven.kafka.tieredstorage"
AZURE = "rsm.config.storage.azure."
AIVEN_ON_AZURE = {
    "remote.log.storage.system.enable": "true",
    "remote.log.storage.manager.class.name": "io.aiven.kafka.tieredstorage.RemoteStorageManager",
    "rsm.config.chunk.size": "4194304",
    "rsm.config.storage.backend.class": f"{AIVEN}.storage.azure.AzureBlobStorage",
    f"{AZURE}container.name": "segments",
}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["connection.string"], []),
        (["sas.token", "endpoint.url"], []),
        (["account.name"], []),
        (["connection.string", "sas.token"], [("rival-keys", f"{AZURE}sas.token")]),
        (["account.key", "endpoint.url"], [("missing-key", f"{AZURE}account.name")]),
    ],
)
def test_an_azure_set_up(tmp_path, names, expected):
    settings = AIVEN_ON_AZURE | {AZURE + name: "https://canary" for name in names}
    (file := tmp_path / "server.properties").write_text(
        "".join(f"{k}={v}\n" for k, v in settings.items())
    )
    found = inspect_file(file).findings
    assert [(each.kind, each.key) for each in found if each.key.startswith(AZURE)] == expected
    assert "canary" not in str(found)


def test_a_live_broker_is_judged_without_the_values_that_it_withholds():
    values = {k: None if k.startswith("rsm.") else v for k, v in AIVEN_ON_AZURE.items()}
    found = inspect_live(Settings(values, frozenset(values)), 1)
    assert "remote.log.metadata.manager.listener.name" in {each.key for each in found}
    assert [each for each in found if each.key.startswith("rsm.")] == []
