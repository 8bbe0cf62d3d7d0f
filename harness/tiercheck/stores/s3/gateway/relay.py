"""Answers one S3 request, locally or from the store, and notices when the store is lost."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import quote
from xml.etree.ElementTree import Element

from tiercheck.stores.base import StoreError
from tiercheck.stores.proxy.chunked import byte_count
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.gateway import documents
from tiercheck.stores.s3.gateway.bodies import Incoming
from tiercheck.stores.s3.gateway.documents import Refusal
from tiercheck.stores.s3.gateway.prefix import UNANSWERED, Prefix
from tiercheck.stores.s3.gateway.translation import Request, S3Operation, Translator, reply_headers
from tiercheck.stores.s3.gateway.upstream import Reply, Upstream, UpstreamCall

_STORE_TIMEOUT_S = 120
_MAX_INCIDENTS = 100
_ORDINARY_STATUSES = (404, 409, 412, 416)


@dataclass(frozen=True)
class RelayedReply:
    """A reply on its way to the client."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    pieces: Iterable[bytes] = ()
    size_bytes: int | None = 0


def document_answer(status: int, root: Element, headers: Mapping[str, str] = {}) -> RelayedReply:
    body = documents.serialize(root)
    return RelayedReply(status, {**headers, "content-type": "application/xml"}, [body], len(body))


def error_answer(
    status: int, code: str, message: str, headers: Mapping[str, str] = {}
) -> RelayedReply:
    return document_answer(status, documents.element("Error", Code=code, Message=message), headers)


class Relay:
    """Answers a client's request, by itself or by asking the real store."""

    def __init__(
        self, store: S3Bucket, upstream: Upstream, prefix: Prefix, folds_keys_at: int | None = None
    ) -> None:
        self._region = store.region
        self._upstream = upstream
        self._prefix = prefix
        self._translator = Translator(store.name, prefix.name, folds_keys_at)
        self._buckets: set[str] = set()
        self.loss: str | None = None
        self.incidents: list[str] = []

    @contextmanager
    def answer(self, request: Request, incoming: Incoming) -> Iterator[RelayedReply]:
        """Leaving the block ends the transfer from the store."""
        if local := self._local_answer(request):
            yield local
            return
        call = self._translator.call(request, incoming)
        stand_in = UNANSWERED + secrets.token_hex(8)
        if request.operation is S3Operation.CREATE_UPLOAD:
            self._prefix.uploads[stand_in] = call.key
        with closing(self._upstream.open(call, _STORE_TIMEOUT_S)) as reply:
            if request.operation in (S3Operation.GET, S3Operation.HEAD) and reply.status < 300:
                size_bytes = byte_count(reply.headers.get("content-length", ""))
                yield RelayedReply(
                    reply.status, reply_headers(reply.headers), reply.pieces(), size_bytes
                )
            else:
                yield self._small_answer(request, call, reply, stand_in)

    def note(self, incident: str) -> None:
        """Record an error that nobody injected, up to a limit."""
        if len(self.incidents) < _MAX_INCIDENTS:
            self.incidents.append(incident)

    def suspect_the_store(self, incident: str) -> None:
        """One failure is no loss: a client that stalls can make a sound store hang up."""
        self.note(incident)
        if not self.loss and self._problem() and (problem := self._problem()):  # twice in a row
            self.loss = f"the store was lost: {problem}"

    def _problem(self) -> str | None:
        try:
            self._prefix.check()
        except StoreError as error:
            return str(error)
        return None

    def _local_answer(self, request: Request) -> RelayedReply | None:
        if request.operation is S3Operation.CREATE_BUCKET:
            self._buckets.add(request.bucket)
            return RelayedReply(HTTPStatus.OK, {"location": f"/{request.bucket}"})
        if request.bucket not in self._buckets:
            raise Refusal(HTTPStatus.NOT_FOUND, "NoSuchBucket", "the bucket does not exist")
        if request.operation is S3Operation.HEAD_BUCKET:
            return RelayedReply(HTTPStatus.OK, {"x-amz-bucket-region": self._region})
        if request.operation is S3Operation.LOCATION:
            location = Element("LocationConstraint")
            location.text = "" if self._region == "us-east-1" else self._region  # as S3 has it
            return document_answer(HTTPStatus.OK, location)
        return None

    def _small_answer(
        self, request: Request, call: UpstreamCall, reply: Reply, stand_in: str
    ) -> RelayedReply:
        headers = reply_headers(reply.headers)
        root = documents.parse(body := reply.whole())
        if reply.status == HTTPStatus.NOT_MODIFIED:
            return RelayedReply(reply.status, headers)
        # A copy or a completion may fail after its 200 has been sent.
        if reply.status >= 300 or (root is not None and root.tag == "Error"):
            code = documents.error_code(root)
            if reply.status not in _ORDINARY_STATUSES or code == "NoSuchBucket":
                self.suspect_the_store(f"the store answered {reply.status} {code}".strip())
            return error_answer(reply.status, code or "UnknownError", "the store refused", headers)
        ends_upload = request.operation in (S3Operation.COMPLETE_UPLOAD, S3Operation.ABORT_UPLOAD)
        if ends_upload and self._prefix.uploads.get(call.query["uploadId"]) == call.key:
            self._prefix.uploads.pop(call.query["uploadId"], None)
        if root is None:
            if body.strip():
                raise StoreError("the reply is not from S3")
            return RelayedReply(reply.status, headers)
        if request.operation is S3Operation.CREATE_UPLOAD:
            self._prefix.uploads[root.findtext("UploadId", "")] = call.key
            self._prefix.uploads.pop(stand_in, None)
        elif request.operation is S3Operation.LIST_UPLOADS:
            self._add_unlisted_uploads(root, call.query)
        self._translator.rewrite(root, request)
        return document_answer(reply.status, root, headers)

    def _add_unlisted_uploads(self, root: Element, query: Mapping[str, str]) -> None:
        """MinIO lists none by prefix, which would hide a plugin's abandoned uploads."""
        if root.find("Upload") is not None or query.keys() & {"delimiter", "key-marker"}:
            return
        root.extend(self._prefix.uploads_by_key(query["prefix"]))
        if root.findtext("EncodingType") == "url":
            for key in root.findall("Upload/Key"):
                key.text = quote(key.text or "")
