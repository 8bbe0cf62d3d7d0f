"""A scenario's consumer groups. They have offsets, and no members."""

from collections import Counter
from contextlib import suppress
from functools import partial

from tiercheck.errors import TargetUnavailable
from tiercheck.history.events import Committed, Goal, Resumed
from tiercheck.history.groups import NO_OFFSET
from tiercheck.kafka.group_probe import GroupProbe
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.client import ScenarioClient
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.wire.codes import ErrorCode, error_name

_CLOCK_TICK_S = 0.002  # the checkers order a group's requests by their times
_NO_GROUP = (ErrorCode.NONE, ErrorCode.GROUP_ID_NOT_FOUND)


class Groups:
    """Commits, reads and deletes offsets. It does nothing on a broker that lacks the requests."""

    def __init__(self, client: ScenarioClient) -> None:
        self._client = client
        self._probe = GroupProbe(client.session)
        self._partitions: dict[str, list[Recorder]] = {}  # that each group has ever committed for
        self._numbers: dict[str, int] = {}
        self._recreations: Counter[str] = Counter()  # by topic

    def commit(self, number: int, recorder: Recorder, offset: int) -> None:
        """Commits the offset for the recorder's partition."""
        client = self._client
        if not client.once(self._probe.is_served):
            return
        # A broker may forget a deleted topic's offsets late, so a namesake gets new groups.
        generation = self._recreations[recorder.partition.topic]
        name = f"{client.testbed.group_prefix}{number}" + f"-{generation}" * bool(generation)
        start_ms = self._next_ms()
        commit = partial(self._probe.commit, name, recorder.partition, offset)
        if error := client.persist("OffsetCommit", commit).error:
            raise Inconclusive(f"OffsetCommit was refused with {error_name(error)}")
        recorder.record(Committed, start_ms, group=name, offset=offset)
        self._numbers[name] = number
        if recorder not in self._partitions.setdefault(name, []):
            self._partitions[name].append(recorder)

    def resume(self) -> None:
        """Asks for each offset that a group has or has had."""
        for name, recorders in self._partitions.items():
            for recorder in recorders:
                self._resume(name, recorder)

    def delete(self, number: int) -> None:
        """Deletes the group, if it has committed and the broker can delete one."""
        client = self._client
        for name in [name for name, its in self._numbers.items() if its == number]:
            if not client.once(self._probe.can_delete):
                return
            start_ms = self._next_ms()
            error = client.persist("DeleteGroups", partial(self._probe.delete, name)).error
            if error not in _NO_GROUP:  # it is unknown already if a first reply was lost
                raise Inconclusive(f"DeleteGroups was refused with {error_name(error)}")
            for recorder in self._partitions[name]:
                recorder.record(Committed, start_ms, group=name, offset=NO_OFFSET)

    def forget(self, topic: str) -> None:
        """Takes the deletion of a topic, whose offsets are then asked for no more."""
        self._recreations[topic] += 1
        for recorders in self._partitions.values():
            recorders[:] = [each for each in recorders if each.partition.topic != topic]

    def abandon(self) -> None:
        """Leaves no group on the cluster."""
        with suppress(TargetUnavailable):
            for name in self._partitions:
                self._client.admin.delete_group(name)

    def _resume(self, name: str, recorder: Recorder) -> None:
        start_ms, offsets = self._next_ms(), list[int]()

        def obstacle() -> str | None:
            answer = recorder.once(partial(self._probe.committed, name, recorder.partition))
            if answer is None or answer.error not in _NO_GROUP:
                return error_name(answer.error) if answer else "no reply"
            offsets.append(answer.offset)
            return None

        if not obstacle() or recorder.await_goal(
            Goal.GROUP_OFFSETS, -1, obstacle, lambda why: not why
        ):
            recorder.record(Resumed, start_ms, group=name, offset=offsets[-1])

    def _next_ms(self) -> int:
        self._client.testbed.clock.pause(_CLOCK_TICK_S)
        return self._client.now_ms()
