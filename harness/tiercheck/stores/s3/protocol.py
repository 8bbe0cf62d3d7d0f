"""S3's requests, and the replies that the proxy makes up for them."""

from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from tiercheck.config.secret import Secret
from tiercheck.faults.rules import S3Action
from tiercheck.stores.proxy.requests import (
    Meaning,
    Reply,
    RequestKind,
    StoreProtocol,
    UploadStep,
    kind_of,
    query_of,
)

_XML = {"Content-Type": "application/xml"}
_REFUSALS = {
    S3Action.UNAVAILABLE: (HTTPStatus.SERVICE_UNAVAILABLE, "SlowDown"),
    S3Action.THROTTLED: (HTTPStatus.SERVICE_UNAVAILABLE, "SlowDown"),
    S3Action.FORBIDDEN: (HTTPStatus.FORBIDDEN, "AccessDenied"),
    S3Action.FAIL_ONE_KEY: (HTTPStatus.INTERNAL_SERVER_ERROR, "InternalError"),
}


class S3Protocol(StoreProtocol):
    """S3, with the bucket in the path."""

    def __init__(self, access_key: Secret) -> None:
        self._access_key = access_key

    def meaning(
        self, method: str, target: str, headers: Mapping[str, str], head: Callable[[], bytes]
    ) -> Meaning:
        """Read a request."""
        return s3_meaning(method, target, head)

    def refusal(self, action: S3Action) -> Reply:
        """Return S3's error document."""
        return error_reply(*_REFUSALS[action])

    def partial_delete(self, deleted: Sequence[str], failed: Sequence[str]) -> Reply:
        """Return a 200, whose body alone tells of the failures."""
        result = Element("DeleteResult", xmlns="http://s3.amazonaws.com/doc/2006-03-01/")
        result.extend([_element("Deleted", Key=key) for key in deleted])
        result.extend(
            [_element("Error", Key=key, Code="InternalError", Message="injected") for key in failed]
        )
        return Reply(HTTPStatus.OK, _XML, _document(result))

    def is_from_owner(self, headers: Mapping[str, str]) -> bool:
        """Whether the request names the bucket's access key."""
        return f"Credential={self._access_key.revealed}/" in headers.get("authorization", "")


def s3_meaning(method: str, target: str, head: Callable[[], bytes]) -> Meaning:
    """Read a request of S3's API, which is also the XML API of Google Cloud Storage."""
    query = query_of(target)
    if method == "POST" and "delete" in query:
        return Meaning(RequestKind.DELETE, _batch_keys(head()), is_batch_delete=True)
    key = unquote(urlsplit(target).path).removeprefix("/").partition("/")[2]
    if key and method in ("POST", "DELETE") and "uploadId" in query:
        kind = RequestKind.ABORT if method == "DELETE" else RequestKind.WRITE
        return Meaning(kind, (key,), UploadStep.ENDS)
    opens = method == "POST" and "uploads" in query
    return Meaning(kind_of(method, key), (key,), UploadStep.OPENS if opens else UploadStep.NONE)


def error_reply(status: int, code: str) -> Reply:
    """An error as S3 words it. Azure's has the same body."""
    return Reply(status, _XML, _document(_element("Error", Code=code, Message="injected fault")))


def _batch_keys(body: bytes) -> tuple[str, ...]:
    """None for a body that is not XML, which the store then refuses itself."""
    try:
        return tuple(key.text or "" for key in fromstring(body).findall("{*}Object/{*}Key"))
    except ParseError:
        return ()


def _element(tag: str, **children: str) -> Element:
    element = Element(tag)
    for name, text in children.items():
        SubElement(element, name).text = text
    return element


def _document(root: Element) -> bytes:
    return tostring(root, encoding="unicode").encode()
