"""Google Cloud Storage's requests, and its errors as the JSON API's reference lists them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from http.client import HTTPConnection
from urllib.parse import unquote, urlsplit

from tiercheck.faults.rules import S3Action
from tiercheck.stores.gcs.resumable import ResumableUploads
from tiercheck.stores.proxy.requests import (
    Meaning,
    Reply,
    RequestKind,
    StoreProtocol,
    UploadStep,
    batched_deletes,
    kind_of,
    query_of,
)
from tiercheck.stores.s3.protocol import s3_meaning

_JSON_API = re.compile(r"(?P<upload>/upload)?(?:/download)?/storage/v1/b(?:/[^/]+/o/(?P<key>.*))?")
_NAME_IN_BODY = re.compile(rb'"name"\s*:\s*("(?:[^"\\]|\\.)*")')
_REFUSALS = {
    S3Action.UNAVAILABLE: (HTTPStatus.SERVICE_UNAVAILABLE, "backendError"),
    S3Action.THROTTLED: (HTTPStatus.TOO_MANY_REQUESTS, "rateLimitExceeded"),
    S3Action.FORBIDDEN: (HTTPStatus.FORBIDDEN, "forbidden"),
    S3Action.FAIL_ONE_KEY: (HTTPStatus.INTERNAL_SERVER_ERROR, "internalError"),
}


class GcsProtocol(StoreProtocol):
    """The JSON API, and the XML API with the bucket in the path."""

    bills_open_uploads = False  # a resumable upload's parts are free, and expire after a week
    # The emulator holds and hashes an object whole, which for a larger one takes too long.
    largest_object_bytes = 320 * 2**20

    def __init__(self) -> None:
        self._uploads = ResumableUploads()

    def serve_itself(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Iterable[bytes],
        store: HTTPConnection,
    ) -> Reply | None:
        """Serve the chunks of a resumable upload."""
        is_chunk = method in ("PUT", "POST") and "upload_id" in query_of(target)
        return self._uploads.serve(target, headers, body, store) if is_chunk else None

    def meaning(
        self, method: str, target: str, headers: Mapping[str, str], head: Callable[[], bytes]
    ) -> Meaning:
        """Read a request."""
        path = urlsplit(target).path
        if path.startswith("/batch/storage/"):
            keys = (
                self.meaning("DELETE", each, {}, bytes).keys[0] for each in batched_deletes(head())
            )
            return Meaning(RequestKind.DELETE, tuple(keys), is_batch_delete=True)
        if (found := _JSON_API.match(path)) is None:
            return s3_meaning(method, target, head)
        if found["upload"]:
            return _upload(method, query_of(target), headers, head)
        key = unquote(found["key"] or "")
        return Meaning(kind_of(method, key), (key,))

    def refusal(self, action: S3Action) -> Reply:
        """Return the error, with the reason by which clients decide whether to try again."""
        status, reason = _REFUSALS[action]
        cause = {"domain": "global", "reason": reason, "message": "injected fault"}
        error = {"code": status, "message": cause["message"], "errors": [cause]}
        body = json.dumps({"error": error}).encode()
        return Reply(status, {"Content-Type": "application/json"}, body)


def _upload(
    method: str, query: Mapping[str, str], headers: Mapping[str, str], head: Callable[[], bytes]
) -> Meaning:
    key = query.get("name", "")
    if not key and (named := _NAME_IN_BODY.search(head())):
        key = json.loads(named[1].decode(errors="replace"), strict=False)
    if method == "DELETE":
        return Meaning(RequestKind.ABORT, (key,), UploadStep.ENDS)
    if "upload_id" not in query:
        opens = query.get("uploadType") == "resumable"
        return Meaning(RequestKind.WRITE, (key,), UploadStep.OPENS if opens else UploadStep.NONE)
    is_last = not headers.get("content-range", "").endswith("*")
    return Meaning(RequestKind.WRITE, (key,), UploadStep.ENDS if is_last else UploadStep.NONE)
