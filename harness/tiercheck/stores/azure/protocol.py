"""Azure Blob Storage's requests, and its errors as its REST reference lists them."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from tiercheck.faults.rules import S3Action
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
from tiercheck.stores.s3.protocol import error_reply

# An account that is past its scalability targets answers with either of the first two.
_REFUSALS = {
    S3Action.UNAVAILABLE: (HTTPStatus.SERVICE_UNAVAILABLE, "ServerBusy"),
    S3Action.THROTTLED: (HTTPStatus.INTERNAL_SERVER_ERROR, "OperationTimedOut"),
    S3Action.FORBIDDEN: (HTTPStatus.FORBIDDEN, "AuthorizationPermissionMismatch"),
    S3Action.FAIL_ONE_KEY: (HTTPStatus.INTERNAL_SERVER_ERROR, "InternalError"),
}


class AzureProtocol(StoreProtocol):
    """The Blob service, with the account in the path, as an emulator has it."""

    def meaning(
        self, method: str, target: str, headers: Mapping[str, str], head: Callable[[], bytes]
    ) -> Meaning:
        """Read a request. Blocks stay uncommitted until their blob is written or deleted."""
        part = query_of(target).get("comp", "")
        if part == "batch":
            keys = tuple(map(_blob_of, batched_deletes(head())))
            return Meaning(RequestKind.DELETE, keys, UploadStep.ENDS, is_batch_delete=True)
        kind = kind_of(method, key := _blob_of(target))
        if kind in (RequestKind.WRITE, RequestKind.DELETE) and part in ("", "block", "blocklist"):
            return Meaning(kind, (key,), UploadStep.OPENS if part == "block" else UploadStep.ENDS)
        return Meaning(kind, (key,))

    def refusal(self, action: S3Action) -> Reply:
        """Return the error, whose code the SDKs take from a header."""
        status, code = _REFUSALS[action]
        reply = error_reply(status, code)
        return reply._replace(headers={**reply.headers, "x-ms-error-code": code})


def _blob_of(target: str) -> str:
    return "".join(unquote(urlsplit(target).path).split("/", 3)[3:])
