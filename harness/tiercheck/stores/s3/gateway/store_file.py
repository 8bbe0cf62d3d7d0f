"""The TOML file that describes the user's own S3 store."""

import ipaddress
import os
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from tiercheck.config.placeholders import sole_variable
from tiercheck.config.secret import Secret
from tiercheck.config.user_files import naming_the_file, read_text
from tiercheck.config.user_toml import decode_toml, plain_text
from tiercheck.errors import UsageError
from tiercheck.stores.s3.bucket import S3Bucket

_FORMAT = 1
_MAX_BYTES = 64 * 1024
_CREDENTIALS = ("access_key", "secret_key", "session_token")
_BARE_KEY = re.compile(r"^[ \t]*([A-Za-z][\w-]*(?: +[\w-]+)*)[ \t]*=", re.MULTILINE)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# Many keys are valid variable names too, so only a name in the usual style is ever shown.
_USUAL_VARIABLE = re.compile(r"[A-Z][A-Z0-9]{0,14}|[A-Z0-9]*_[A-Z0-9_]*|[a-z][a-z0-9]*(_[a-z]+)+")
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_PREFIX_PART = re.compile(r"(?!\.+$)[\w.=-]+", re.ASCII)
_ABOUT_VERIFICATION = re.compile("verif|insecure|ssl|tls")


class StoreFile(msgspec.Struct, frozen=True):
    """The keys of a store file as they are written. A credential is only ever named here."""

    endpoint: str
    region: str
    bucket: str
    ca_file: str = ""
    path_style: bool = True
    prefix: str = ""
    access_key: str = ""
    secret_key: str = ""
    session_token: str = ""
    access_key_env: str = ""
    secret_key_env: str = ""
    session_token_env: str = ""

    @staticmethod
    def advice(key: str, value: object) -> str | None:
        """Explains the unknown keys that people bring from other tools."""
        if isinstance(value, dict):
            return "a store file has no tables, so put this one's keys at the top"
        if _ABOUT_VERIFICATION.search(key):
            return "an https endpoint is always verified, and ca_file names a private authority"
        return None


def read_store_file(path: Path) -> S3Bucket:
    """Errors quote no value, since a credential may have been pasted anywhere."""
    text = read_text(path, max_bytes=_MAX_BYTES, what="a store file")
    quoted = _BARE_KEY.sub(r'"\1" =', plain_text(text))  # TOML allows no bare space
    file = naming_the_file(path, lambda: decode_toml(quoted, StoreFile, newest_format=_FORMAT))
    return naming_the_file(path, lambda: own_store_of(file, path.parent))


def own_store_of(file: StoreFile, folder: Path) -> S3Bucket:
    """Checks the keys and looks the credentials up. A relative `ca_file` begins in `folder`."""
    endpoint, path_style = _endpoint(file.endpoint, file.path_style), file.path_style
    region, bucket = _name(file.region, "region"), _name(file.bucket, "bucket")
    ca_file, prefix = _ca_file(file.ca_file, folder, endpoint), _prefix(file.prefix)
    access_key, secret_key, session_token = (_credential(file, name) for name in _CREDENTIALS)
    if access_key is None or secret_key is None:
        missing = "secret_key_env" if access_key else "access_key_env"
        raise UsageError(f"{missing} is missing; it names an environment variable")
    return S3Bucket(
        endpoint, bucket, region, access_key, secret_key, prefix, session_token, ca_file, path_style
    )


def _name(text: str, key: str) -> str:
    name = text.rstrip("/")
    if not _NAME.fullmatch(name) or not name.strip("."):
        raise UsageError(f"{key} must be a plain name of letters, digits, '.', '-' and '_'")
    return name


def _endpoint(text: str, path_style: bool) -> str:
    if "@" in text:
        raise UsageError(
            "endpoint must not hold a user or password; credentials have keys of their own"
        )
    malformed = UsageError("endpoint must be a URL such as https://s3.example.com:9000")
    try:
        url = urlsplit(text)
        host, port = url.hostname or "", url.port
    except ValueError:
        raise malformed from None
    is_address = _is_address(host)
    is_host = is_address or all(map(_NAME.fullmatch, host.removesuffix(".").split(".")))
    if url.scheme not in ("https", "http") or not is_host or port == 0:
        raise malformed
    if url.path.strip("/") or url.query or url.fragment:
        raise UsageError("endpoint must end after the host and port; bucket and prefix are keys")
    if is_address and not path_style:
        raise UsageError("path_style = false needs a host name in endpoint, not an IP address")
    return f"{url.scheme}://{url.netloc.lower()}"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _ca_file(text: str, folder: Path, endpoint: str) -> str | None:
    if not text:
        return None
    if not endpoint.startswith("https:"):
        raise UsageError("ca_file is set, but endpoint is not https")
    if not text.isprintable():
        raise UsageError("ca_file must be the path of a PEM file")
    path = (folder / os.path.expanduser(text)).absolute()  # noqa: PTH111  # Path's can raise
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise UsageError(f"ca_file {path} holds no PEM certificate") from None
    except OSError as error:
        raise UsageError(f"cannot read ca_file {path}: {error.strerror}") from None
    return str(path)


def _prefix(text: str) -> str:
    parts = [part for part in text.split("/") if part]
    if not all(map(_PREFIX_PART.fullmatch, parts)):
        raise UsageError(
            "prefix must be names of letters, digits, '.', '-', '_' and '=' between slashes, "
            "without '.' or '..' as a name"
        )
    return "".join(f"{part}/" for part in parts)


def _credential(file: StoreFile, name: str) -> Secret | None:
    keys = [key for key in (name, f"{name}_env") if getattr(file, key)]
    if not keys:
        return None
    if len(keys) > 1:
        raise UsageError(f"set only one of {name} and {name}_env")
    key, text = keys[0], getattr(file, keys[0])
    reference = sole_variable(text)
    if not reference and (key == name or not _VARIABLE.fullmatch(text)):
        raise UsageError(
            f"{key} does not name an environment variable, and a credential must not be in the "
            f'file; export it and write {name}_env = "NAME"'
        )
    variable = reference or text
    shown = variable if reference or _USUAL_VARIABLE.fullmatch(variable) else None
    if not (value := os.environ.get(variable, "").strip()):
        raise UsageError(
            f"{key} names the environment variable {shown}, which is unset or empty"
            if shown
            else f"{key} names no variable that is set; it takes a name, not the credential itself"
        )
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"the variable that {key} names holds more than one line of ASCII")
    return Secret(value)
