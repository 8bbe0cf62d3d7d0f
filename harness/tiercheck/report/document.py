"""`report.json` as text, and its JSON Schema. `python -m` on this module prints the schema."""

import json
import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from tiercheck.errors import UsageError
from tiercheck.report.model import FORMAT, Report

T = TypeVar("T")

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class _Envelope(msgspec.Struct):
    format: int


class _Certificate(msgspec.Struct):
    disclaimer: str


def render_json(report: msgspec.Struct) -> str:
    text = json.dumps(msgspec.to_builtins(report), indent=2, ensure_ascii=False)
    # Strict parsers reject a lone surrogate even as an escape, so it is spelt out as text.
    return _SURROGATE.sub(lambda found: f"\\\\u{ord(found[0]):04x}", text) + "\n"


def parse_json(data: bytes, *, origin: str) -> Report:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        msgspec.json.decode(data, type=_Certificate)
        raise UsageError(
            f"{origin} is a certificate; give the report.json that was written with it"
        )
    # A report that has been through another program may spell 1 as 1.0 or "1".
    return parse_document(data, Report, FORMAT, what="report", origin=origin, strict=False)


def format_of(data: bytes) -> int | None:
    """The format that a document states, unless it is damaged."""
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=_Envelope).format
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def parse_document(
    data: bytes, shape: type[T], newest: int, *, what: str, origin: str, strict: bool = True
) -> T:
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        # The format comes first: a newer file need not fit this model.
        found = msgspec.json.decode(data, type=_Envelope, strict=strict).format
        if found > newest:
            raise UsageError(
                f"{origin} has format {found}, but this tiercheck reads {newest}; upgrade tiercheck"
            )
        if found != newest:
            raise UsageError(f"{origin} is not a tiercheck {what}: there is no format {found}")
        return msgspec.json.decode(data, type=shape, strict=strict)
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin} is not a tiercheck {what}: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{origin} is damaged or is not JSON: {error}") from error


def render_schema() -> str:
    schema = msgspec.json.schema(Report)
    schema["$defs"]["Report"]["properties"]["format"]["const"] = FORMAT
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


if __name__ == "__main__":
    print(render_schema(), end="")
