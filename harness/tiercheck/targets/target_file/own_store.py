"""The `[store]` of a running cluster, as the place of its objects."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from tiercheck.config.placeholders import sole_variable, variable_value
from tiercheck.config.secret import Secret
from tiercheck.config.user_files import read_text
from tiercheck.config.user_toml import convert_table
from tiercheck.errors import UsageError
from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.gcs.bucket import GCS_ENDPOINT, GcsBucket
from tiercheck.stores.hdfs.folder import HdfsFolder
from tiercheck.stores.kinds import AnyPlace
from tiercheck.stores.s3.gateway.store_file import StoreFile, own_store_of
from tiercheck.targets.target_file.description import Store

_S3_CREDENTIALS = ("access_key", "secret_key", "session_token")
_KEYS = {
    "dir": ("path",),
    "s3": ("endpoint", "region", "bucket", "ca_file", *_S3_CREDENTIALS),
    "azure": ("endpoint", "account", "container", "account_key", "sas_token"),
    "gcs": ("endpoint", "bucket", "access_token", "credentials_file"),
    "hdfs": ("endpoint", "path", "user"),
}
_REQUIRED = {
    "dir": ("path",),
    "azure": ("account", "container"),
    "gcs": ("bucket",),
    "hdfs": ("endpoint", "path"),
}
_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.-]+)?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_MAX_KEY_FILE_BYTES = 64 * 1024


def check_own_store_keys(store: Store, *, is_running: bool) -> None:
    """Refuse the keys that this kind of store does not take, and demand those that it needs."""
    taken = _KEYS.get(store.kind, ()) if is_running else ()
    for key in dict.fromkeys(key for keys in _KEYS.values() for key in keys):
        if getattr(store, key) and key not in taken:
            kinds = " or ".join(f'"{kind}"' for kind, keys in _KEYS.items() if key in keys)
            raise UsageError(f"store.{key} needs store.kind = {kinds}, on a running [cluster]")
    for key in _REQUIRED.get(store.kind, ()) if is_running else ():
        if not getattr(store, key):
            raise UsageError(
                f'store.kind = "{store.kind}" on a running [cluster] needs store.{key}'
            )


def own_place(store: Store, folder: Path, filled: Callable[[str], str]) -> AnyPlace | None:
    """Where the objects are. `filled` fills a text in, and relative paths begin in `folder`."""

    def name(key: str) -> str:
        if not _NAME.fullmatch(text := filled(getattr(store, key)).strip()):
            raise UsageError(
                f"store.{key} must be a plain name of letters, digits, '.', '-' and '_'"
            )
        return text

    prefix, path, endpoint = filled(store.prefix), filled(store.path), filled(store.endpoint)
    match store.kind.value:
        case "dir":
            if not (folder / path).is_dir():
                raise UsageError("store.path is no folder")
            return str(folder / path / prefix)
        case "s3":
            for needed in ("access_key", "secret_key"):
                if not _credential(store, needed):
                    raise UsageError(f'store.kind = "s3" needs store.{needed} = "${{env.NAME}}"')
            # Credentials stay references, as a store file has them.
            table: dict[str, object] = {key: getattr(store, key) for key in _S3_CREDENTIALS}
            table |= {key: filled(getattr(store, key)) for key in ("endpoint", "bucket", "ca_file")}
            table |= {"region": filled(store.region) or "us-east-1", "path_style": store.path_style}
            return replace(own_store_of(convert_table(table, StoreFile), folder), key_prefix=prefix)
        case "azure":
            key, token = _credential(store, "account_key"), _credential(store, "sas_token")
            if (key is None) == (token is None):
                raise UsageError("set one of store.account_key and store.sas_token")
            url = _url(endpoint or f"https://{name('account')}.blob.core.windows.net")
            return AzureContainer(url, name("account"), name("container"), key, token, prefix)
        case "gcs":
            token, key = _credential(store, "access_token"), None
            if (token is None) == (not store.credentials_file):
                raise UsageError("set one of store.access_token and store.credentials_file")
            if store.credentials_file:
                file = folder / filled(store.credentials_file)
                key = Secret(read_text(file, max_bytes=_MAX_KEY_FILE_BYTES, what="a key file"))
            return GcsBucket(_url(endpoint or GCS_ENDPOINT), name("bucket"), token, key, prefix)
        case "hdfs":
            root = str(PurePosixPath("/", path, prefix))
            return HdfsFolder(
                tuple(map(_url, endpoint.split(","))), root, filled(store.user) or None
            )
    return None


def _url(text: str) -> str:
    if not _URL.fullmatch(url := text.strip().rstrip("/")):
        raise UsageError("store.endpoint must be an http or https URL, with no user and no query")
    return url


def _credential(store: Store, key: str) -> Secret | None:
    if not (text := getattr(store, key)):
        return None
    if not (variable := sole_variable(text)):
        raise UsageError(
            "a credential must not be in the file; export it and write "
            f'store.{key} = "${{env.NAME}}"'
        )
    return Secret(variable_value(f"env.{variable}", f"store.{key}").strip())
