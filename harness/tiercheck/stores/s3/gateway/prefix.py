"""The fresh prefix in the real bucket: proving that it works, and emptying it again."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from xml.etree.ElementTree import Element

from tiercheck.stores.base import StoreError
from tiercheck.stores.s3.gateway.upstream import StoreRefused, Upstream, UpstreamCall, batch_delete

UNANSWERED = "unanswered:"  # starts the stand-in for an upload ID that has not arrived
_SWEEP_TIMEOUT_S = 120
_SWEEP_ATTEMPTS = 3
_RETRY_PAUSE_S = 0.2


class Prefix:
    """The part of the real bucket that the gateway may write to."""

    def __init__(self, upstream: Upstream, name: str) -> None:
        self._upstream = upstream
        self.name = name
        self.server = ""
        # Keys by upload ID, since MinIO lists the uploads of an exact key only.
        self.uploads: dict[str, str] = {}
        self._is_versioned = False
        self._last_removed: list[tuple[str, str | None]] = []

    def verify_empty(self) -> None:
        """Raise if it holds an object, which would be somebody else's."""
        if self._objects():
            raise StoreError(f"the prefix {self.name} is not empty")

    def try_out(self) -> None:
        """Write, read, list and remove one small object."""
        key, content = f"{self.name}first-write", secrets.token_bytes(32)
        with _step("write"):
            headers, _ = self._upstream.ask(UpstreamCall("PUT", key, body=content))
        self.server = headers.get("server", "")
        self._is_versioned = "x-amz-version-id" in headers
        with _step("read"):
            if self._upstream.ask(UpstreamCall("GET", key))[1] != content:
                raise StoreError("other bytes came back")
        with _step("list"):
            if self._objects() != [(key, None)]:
                raise StoreError("the listing does not show it")
        with _step("remove"):
            self._upstream.ask(UpstreamCall("DELETE", key))
            if self._objects():
                raise StoreError("it is still listed")

    def check(self) -> None:
        """Raises unless the store still serves us."""
        self._upstream.document(
            UpstreamCall("GET", query={"list-type": "2", "prefix": self.name, "max-keys": "1"})
        )

    def uploads_by_key(self, start: str) -> list[Element]:
        """The open uploads of each key under `start` that is known to have had one."""
        keys = sorted({key for key in self.uploads.copy().values() if key.startswith(start)})
        return [each for key in keys for each in self._uploads(key) if each.findtext("Key") == key]

    def sweep(self) -> list[str]:
        """Why something may remain. Nothing, once listings have shown the prefix empty."""
        deadline = time.monotonic() + _SWEEP_TIMEOUT_S
        problems = []
        for what, step in (("open uploads", self._abort_some), ("objects", self._remove_some)):
            if problem := _repeat(step, deadline):
                problems.append(f"{what}: {problem}")
        return problems

    def _abort_some(self, deadline: float) -> bool:
        for upload_id, key in self.uploads.copy().items():  # first, as listing is a further right
            if not upload_id.startswith(UNANSWERED):
                self._abort(key, upload_id, deadline)
                self.uploads.pop(upload_id, None)
        found = self._uploads(self.name) or self.uploads_by_key(self.name)
        for each in found:
            self._abort(self._own_key(each), each.findtext("UploadId", ""), deadline)
        return bool(found)

    def _abort(self, key: str, upload_id: str, deadline: float) -> None:
        _check_time(deadline)
        try:
            self._upstream.ask(UpstreamCall("DELETE", key, {"uploadId": upload_id}))
        except StoreRefused as error:
            if error.code != "NoSuchUpload":
                raise

    def _remove_some(self, deadline: float) -> bool:
        # The current objects first, since removing versions is a further right.
        if not (found := self._objects() or self._versions()):
            return False
        if found == self._last_removed:
            raise StoreError("they are still listed after their removal")
        self._remove(found, deadline)
        self._last_removed = found
        return True

    def _remove(self, found: list[tuple[str, str | None]], deadline: float) -> None:
        with suppress(StoreRefused):  # not every store has batches
            if self._upstream.document(batch_delete(found, is_quiet=True)).find("Error") is None:
                return
        refusal = None
        for key, version in found:
            _check_time(deadline)
            try:
                self._upstream.ask(
                    UpstreamCall("DELETE", key, {"versionId": version} if version else {})
                )
            except StoreRefused as error:
                refusal = error
        if refusal:
            raise refusal

    def _objects(self) -> list[tuple[str, str | None]]:
        return [(self._own_key(each), None) for each in self._page("list-type", "2", "Contents")]

    def _versions(self) -> list[tuple[str, str | None]]:
        if not self._is_versioned:
            return []
        try:
            found = self._page("versions", "", "Version", "DeleteMarker")
        except StoreRefused as error:
            if error.code != "NotImplemented":
                raise
            return []  # Garage gives each object a version ID, and keeps no older version
        return [(self._own_key(each), each.findtext("VersionId")) for each in found]

    def _page(self, kind: str, value: str, *tags: str) -> list[Element]:
        """The first that has entries: S3 sends empty pages while it skips delete markers."""
        query = {kind: value, "prefix": self.name}
        deadline = time.monotonic() + _SWEEP_TIMEOUT_S
        while True:
            root = self._upstream.document(UpstreamCall("GET", query=query))
            found = [each for each in root if each.tag in tags]
            if found or not (token := root.findtext("NextContinuationToken")):
                return found
            _check_time(deadline)
            query["continuation-token"] = token

    def _uploads(self, start: str) -> list[Element]:
        call = UpstreamCall("GET", query={"uploads": "", "prefix": start})
        return self._upstream.document(call).findall("Upload")

    def _own_key(self, entry: Element) -> str:
        if not (key := entry.findtext("Key", "")).startswith(self.name):
            raise StoreError("the store listed a key outside the prefix that it was asked about")
        return key


def _repeat(step: Callable[[float], bool], deadline: float) -> str | None:
    """Until it finds nothing more to do."""
    failures = 0
    while True:
        try:
            _check_time(deadline)
            if not step(deadline):
                return None
        except StoreError as error:
            if (failures := failures + 1) == _SWEEP_ATTEMPTS:
                return str(error)
            time.sleep(_RETRY_PAUSE_S)


def _check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise StoreError(f"not done after {_SWEEP_TIMEOUT_S} s")


@contextmanager
def _step(action: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise StoreError(f"cannot {action} a first small object: {error}") from None
