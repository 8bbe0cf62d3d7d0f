"""Has the proxy act like the stricter stores that imitate S3, and sees whether a plugin copes."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from tiercheck.certify.measures.model import CloneNote
from tiercheck.outcomes import PromiseBroken
from tiercheck.plugin.fixture import Plugin
from tiercheck.plugin.outcome import Misbehaved
from tiercheck.stores.proxy.requests import Meaning, Reply
from tiercheck.stores.s3.protocol import error_reply

_SIZES_BYTES = (20_000, 12 * 2**20)  # the second may go in parts


class CloneHabit(NamedTuple):
    """The requests that some stores refuse although S3 takes them, and with which error."""

    name: str
    text: str
    refuses: Callable[[Meaning, Mapping[str, str]], bool]
    status: int
    code: str

    def refusal(self, meaning: Meaning, headers: Mapping[str, str]) -> Reply | None:
        """Return the refusal of this request, if it is one of those."""
        return error_reply(self.status, self.code) if self.refuses(meaning, headers) else None


HABITS = (
    CloneHabit(
        "batch-delete-needs-md5",
        "A batch delete must have Content-MD5, whatever other checksum it has.",
        lambda meaning, headers: meaning.is_batch_delete and "content-md5" not in headers,
        HTTPStatus.BAD_REQUEST,
        "MissingContentMD5",
    ),
    CloneHabit(
        "no-aws-chunked",
        "A body in the aws-chunked encoding is refused.",
        lambda _, headers: headers.get("x-amz-content-sha256", "").startswith("STREAMING-"),
        HTTPStatus.NOT_IMPLEMENTED,
        "NotImplemented",
    ),
    CloneHabit(
        "no-flexible-checksums",
        "The x-amz-checksum headers and trailers are refused.",
        lambda _, headers: any(
            name.startswith(("x-amz-checksum-", "x-amz-sdk-checksum-", "x-amz-trailer"))
            for name in headers
        ),
        HTTPStatus.BAD_REQUEST,
        "InvalidArgument",
    ),
    CloneHabit(
        "no-batch-delete",
        "There is no batch delete.",
        lambda meaning, _: meaning.is_batch_delete,
        HTTPStatus.NOT_IMPLEMENTED,
        "NotImplemented",
    ),
)


def try_habits(plugin: Plugin) -> tuple[CloneNote, ...]:
    """A note for each habit. Raises what a check would, if the plugin fails without any."""
    _copy_read_and_delete(plugin)
    notes = []
    for habit in HABITS:
        plugin.faults.proxy.habit, observed = habit.refusal, ""
        try:
            _copy_read_and_delete(plugin)
        except Misbehaved:
            raise
        except PromiseBroken as failure:
            first = failure.violations[0]
            observed = f"Expected {first.expected}, observed {first.observed}"
        notes.append(CloneNote(habit.name, habit.text, not observed, observed))
    return tuple(notes)


def _copy_read_and_delete(plugin: Plugin) -> None:
    reader = plugin.cold()
    for size_bytes in _SIZES_BYTES:
        segment = plugin.leader.copy(plugin.segment(size_bytes))
        reader.expect_whole(segment)
        plugin.leader.delete(segment)
        reader = plugin.cold()
        reader.expect_absent(segment)
