"""A request for a virtual bucket as one for the real bucket, and its reply the other way.

Only what is listed here reaches the store, rebuilt from its parsed parts.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from http import HTTPStatus
from urllib.parse import parse_qsl, quote, unquote
from xml.etree.ElementTree import Element

from tiercheck.stores.base import StoreError
from tiercheck.stores.s3.gateway import bodies, documents
from tiercheck.stores.s3.gateway.documents import Refusal
from tiercheck.stores.s3.gateway.upstream import UpstreamCall, batch_delete

_MAX_BATCH_BYTES = 2 * 1024 * 1024  # S3 allows 1,000 keys of 1 KiB
_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_FOLD, _FOLDED = "-_-fold/", "-_-fold(/|%2F)"  # as a key has it, and as a listing may
_COPY_SOURCE = "x-amz-copy-source"
_READ_OPTIONS = (
    "versionId partNumber response-cache-control response-content-disposition "
    "response-content-encoding response-content-language response-content-type response-expires"
)
_OBJECT_HEADERS = (
    "cache-control|expires|content-(type|disposition|language)|"
    "x-amz-(meta-.+|checksum-.+|storage-class|server-side-encryption.*|mp-.+)"
)
_REQUEST_HEADERS = re.compile(
    f"{_OBJECT_HEADERS}|content-md5|range|if-.+|"
    "x-amz-(sdk-checksum-algorithm|copy-source-.+|metadata-directive|tagging.*|acl)"
)
_REPLY_HEADERS = re.compile(
    f"{_OBJECT_HEADERS}|content-(encoding|range)|accept-ranges|etag|last-modified|retry-after|"
    "x-amz-(request-id|version-id|delete-marker|tagging-count)"
)
# These publish an object, keep us from removing it, or make MinIO unpack it under other keys.
_REFUSED_HEADERS = re.compile("x-amz-(grant-.+|object-lock-.+|meta-.*snowball.*)")
_PRIVATE_ACLS = ("private", "bucket-owner-full-control")
_MARKERS = ("marker", "start-after", "key-marker")
_KEY_TAGS = ("Key", "Prefix", "Marker", "NextMarker", "StartAfter", "KeyMarker", "NextKeyMarker")


class S3Operation(Enum):
    """The method, whether it has a key, the parameters that it needs, and those it may have."""

    CREATE_BUCKET = ("PUT", False, "", "")
    HEAD_BUCKET = ("HEAD", False, "", "")
    LOCATION = ("GET", False, "location", "")
    LIST = (
        "GET",
        False,
        "",
        "list-type prefix delimiter encoding-type max-keys marker start-after "
        "continuation-token fetch-owner",
    )
    LIST_UPLOADS = (
        "GET",
        False,
        "uploads",
        "prefix delimiter encoding-type max-uploads key-marker upload-id-marker",
    )
    BATCH_DELETE = ("POST", False, "delete", "")
    GET = ("GET", True, "", _READ_OPTIONS)
    HEAD = ("HEAD", True, "", _READ_OPTIONS)
    PUT = ("PUT", True, "", "")
    DELETE = ("DELETE", True, "", "versionId")
    CREATE_UPLOAD = ("POST", True, "uploads", "")
    PUT_PART = ("PUT", True, "uploadId partNumber", "")
    LIST_PARTS = ("GET", True, "uploadId", "max-parts part-number-marker encoding-type")
    COMPLETE_UPLOAD = ("POST", True, "uploadId", "")
    ABORT_UPLOAD = ("DELETE", True, "uploadId", "")

    def matches(self, method: str, key: str, query: Mapping[str, str]) -> bool:
        """Tell whether a request is of this operation."""
        own_method, has_key, needed, optional = self.value
        return (method, bool(key)) == (own_method, has_key) and (
            set(needed.split()) <= query.keys() <= {*needed.split(), *optional.split()}
        )


@dataclass(frozen=True)
class Request:
    """A client's request to a virtual bucket."""

    method: str
    operation: S3Operation
    bucket: str
    key: str
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)  # names in lower case


def parse_request(method: str, target: str, headers: Mapping[str, str]) -> Request:
    path, _, query_text = target.partition("?")
    bucket, key = _split(path)
    query = dict(parse_qsl(query_text, keep_blank_values=True))
    query.pop("x-id", None)  # some SDKs name the operation
    operation = next((each for each in S3Operation if each.matches(method, key, query)), None)
    if operation is None or not bucket:
        names = "&".join(name for name in query if re.fullmatch("[A-Za-z-]{1,32}", name))
        subject = "an object" if key else "a bucket" if bucket else "the service"
        raise _unsupported(f"{method} {f'?{names} ' if names else ''}on {subject}")
    if not _BUCKET.fullmatch(bucket):
        raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidBucketName", "not a valid bucket name")
    for name, value in headers.items():
        if _REFUSED_HEADERS.fullmatch(name) or (name == "x-amz-acl" and value not in _PRIVATE_ACLS):
            raise _unsupported(f"the header {name}")
    return Request(method, operation, bucket, key, query, headers)


def reply_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if _REPLY_HEADERS.fullmatch(name)}


class Translator:
    """Virtual bucket B, key K is the real key `<prefix>B/K`."""

    def __init__(self, real_bucket: str, prefix: str, folds_keys_at: int | None = None) -> None:
        self._folds_keys_at = folds_keys_at
        self._real_bucket = real_bucket
        self._prefix = prefix

    def call(self, request: Request, incoming: bodies.Incoming) -> UpstreamCall:
        """Return the request to the real store that stands for this one."""
        if request.operation is S3Operation.BATCH_DELETE:
            return self._batch_delete(request, bodies.content(incoming, request.headers))
        if not request.key:
            return UpstreamCall("GET", query=self._listing_query(request))
        key = self._real_key(request.bucket, request.key)
        headers = {k: v for k, v in request.headers.items() if _REQUEST_HEADERS.fullmatch(k)}
        if encoding := bodies.content_encoding(request.headers):
            headers["content-encoding"] = encoding
        if request.method == "PUT" and _COPY_SOURCE in request.headers:
            headers[_COPY_SOURCE] = self._copy_source(request.headers[_COPY_SOURCE])
        elif request.method in ("PUT", "POST"):
            body = bodies.upload(incoming, request.headers)
            return UpstreamCall(request.method, key, request.query, headers, body)
        return UpstreamCall(request.method, key, request.query, headers)

    def rewrite(self, root: Element, request: Request) -> None:
        """Leaves nothing of the real bucket, host or account in a reply."""
        for each in root.iter():
            if each.tag in _KEY_TAGS and each.text:
                each.text = self._virtual_key(request.bucket, each.text)
            elif each.tag in ("Name", "Bucket"):
                each.text = request.bucket
            elif each.tag == "Location":
                each.text = f"/{request.bucket}/{quote(request.key)}"
            elif each.tag in ("ID", "DisplayName"):
                each.text = "tiercheck"
            elif each.tag == "Message":
                each.text = "the store refused"

    def _real_key(self, bucket: str, key: str) -> str:
        if not key:
            raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidArgument", "an empty key")
        return self._real_prefix(bucket, key)

    def _real_prefix(self, bucket: str, start: str) -> str:
        # Some stores, and proxies in front of them, resolve a key as they would a path.
        if any(re.fullmatch(r"\s*\.\.?\s*(;.*)?", part) for part in re.split(r"[/\\]", start)):
            raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidArgument", "a key with '.' or '..' in it")
        if re.search(r"[\x00-\x1f]", start):  # a listing in XML could not name it for removal
            raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidArgument", "a control character in a key")
        if self._folds_keys_at:
            kept = self._folds_keys_at - len(_FOLD)
            start = re.sub(rf"[^/]{{{kept}}}(?=[^/])", rf"\g<0>{_FOLD}", start)
        return f"{self._prefix}{bucket}/{start}"

    def _virtual_key(self, bucket: str, text: str) -> str:
        root = f"{self._prefix}{bucket}/"
        for form in (root, quote(root), quote(root, safe="")):  # as encoding-type=url may have it
            if text.startswith(form):
                key = text.removeprefix(form)
                return re.sub(_FOLDED, "", key) if self._folds_keys_at else key
        raise StoreError("the store named a key outside the prefix that it was asked about")

    def _listing_query(self, request: Request) -> dict[str, str]:
        query = {k: v for k, v in request.query.items() if v or k == "uploads"}
        for name in query.keys() & _MARKERS:
            query[name] = self._real_prefix(request.bucket, query[name])
        return {**query, "prefix": self._real_prefix(request.bucket, query.get("prefix", ""))}

    def _copy_source(self, source: str) -> str:
        path, _, query = source.partition("?")
        bucket, key = _split(path)
        if not _BUCKET.fullmatch(bucket):
            raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidArgument", "not a valid copy source")
        real = quote(f"/{self._real_bucket}/{self._real_key(bucket, key)}")
        version = dict(parse_qsl(query)).get("versionId")
        return f"{real}?versionId={quote(version, safe='')}" if version else real

    def _batch_delete(self, request: Request, body: bodies.Upload) -> UpstreamCall:
        root = None
        if body.size_bytes <= _MAX_BATCH_BYTES:
            root = documents.parse(b"".join(body.pieces))
        if root is None or root.tag != "Delete":
            raise Refusal(HTTPStatus.BAD_REQUEST, "MalformedXML", "not a valid batch delete")
        objects = [
            (self._real_key(request.bucket, each.findtext("Key", "")), each.findtext("VersionId"))
            for each in root.findall("Object")
        ]
        return batch_delete(objects, is_quiet=root.findtext("Quiet", "").strip().lower() == "true")


def _split(path: str) -> tuple[str, str]:
    try:
        text = unquote(path.encode("latin-1").decode(), errors="strict")
    except UnicodeError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "InvalidURI", "a key that is not UTF-8") from None
    bucket, _, key = text.removeprefix("/").partition("/")
    return bucket, key


def _unsupported(what: str) -> Refusal:
    return Refusal(HTTPStatus.NOT_IMPLEMENTED, "NotImplemented", f"{what} is not passed on")
