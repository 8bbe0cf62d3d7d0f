"""The settings of the Azure and the GCS store, by the names that Aiven's plugin gives them.

Nothing comes from the environment. No error quotes a value, which may hold a secret.
"""

import re
from collections.abc import Mapping

import msgspec

from tiercheck.config.secret import Secret
from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck_reference.config.setting import InvalidSetting

AZURE_BACKEND_CLASS = "io.aiven.kafka.tieredstorage.storage.azure.AzureBlobStorage"
GCS_BACKEND_CLASS = "io.aiven.kafka.tieredstorage.storage.gcs.GcsStorage"

_AZURE, _GCS = "rsm.config.storage.azure.", "rsm.config.storage.gcs."
AZURE_SETTINGS = frozenset(
    _AZURE + name
    for name in ("endpoint.url", "container.name", "account.name", "account.key", "sas.token")
)
GCS_SETTINGS = frozenset(
    _GCS + name
    for name in ("endpoint.url", "bucket.name", "credentials.json", "credentials.default")
)

_URL = r"https?://[\w.:\[\]-]+(/\w+)?/?"
_NAME = r"[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]"


class _Credentials(msgspec.Struct):
    access_token: str


def azure_container(given: Mapping[str, str]) -> AzureContainer:
    """The container, with the account's key or else with a SAS token."""
    url = _required(given, f"{_AZURE}endpoint.url", _URL, "an http or https URL").rstrip("/")
    name = _required(given, f"{_AZURE}container.name", _NAME, "a container's name")
    if given.get(f"{_AZURE}account.key"):
        account = _required(given, f"{_AZURE}account.name", _NAME, "an account's name")
        key = _required(given, f"{_AZURE}account.key", r"[A-Za-z0-9+/]+=*", "Base64")
        return AzureContainer(url, account, name, account_key=Secret(key))
    token = _required(given, f"{_AZURE}sas.token", r"\S*\bsig=\S+", "a shared access signature")
    account = given.get(f"{_AZURE}account.name") or "unnamed"  # only a key's signature has it
    return AzureContainer(url, account, name, sas_token=Secret(token))


def gcs_bucket(given: Mapping[str, str]) -> GcsBucket:
    """The bucket, with an access token or with no credentials."""
    url = _required(given, f"{_GCS}endpoint.url", _URL, "an http or https URL").rstrip("/")
    name = _required(given, f"{_GCS}bucket.name", _NAME, "a bucket's name")
    if given.get(f"{_GCS}credentials.default", "false").lower() != "false":
        raise InvalidSetting(f"{_GCS}credentials.default", "must be false, as none is looked for")
    if not (text := given.get(f"{_GCS}credentials.json")):
        return GcsBucket(url, name)
    try:
        return GcsBucket(
            url, name, Secret(msgspec.json.decode(text, type=_Credentials).access_token)
        )
    except msgspec.DecodeError:
        raise InvalidSetting(
            f"{_GCS}credentials.json", "must be JSON with an access_token"
        ) from None


def _required(given: Mapping[str, str], name: str, pattern: str, wanted: str) -> str:
    if not (text := given.get(name)):
        raise InvalidSetting(name, "is required for this store")
    if not re.fullmatch(pattern, text, re.ASCII):
        raise InvalidSetting(name, f"must be {wanted}")
    return text
