"""Incremental fetch sessions (KIP-227): what each consumer has asked for, and has been told."""

from collections import OrderedDict
from dataclasses import dataclass, field

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import Message
from tiercheck_reference.errors import ApiError
from tiercheck_reference.seams import Randomness

NO_SESSION, FIRST_EPOCH, FINAL_EPOCH = 0, 0, -1

_MAX_SESSIONS = 1000
_MAX_PARTITIONS = 100_000  # in one session
_MAX_EPOCH = 2**31 - 1

Name = tuple[str, int]


@dataclass
class FetchSession:
    """Its partitions are in the order in which the next fetch reads them."""

    id: int
    next_epoch: int = 1
    wanted: dict[Name, Message] = field(default_factory=dict)
    told: dict[Name, tuple[int, ...]] = field(default_factory=dict)

    def update(self, request: Message) -> None:
        """Takes the partitions that the request adds, moves or forgets."""
        for topic in request.topics:
            self.wanted |= {(topic.topic, each.partition): each for each in topic.partitions}
        for topic in request.forgotten_topics_data or ():
            for index in topic.partitions:
                self.wanted.pop((topic.topic, index), None)
                self.told.pop((topic.topic, index), None)

    def is_news(self, name: Name, reply: Message) -> bool:
        """Notes a partition's reply, and says whether the consumer needs it."""
        offsets = (reply.high_watermark, reply.last_stable_offset, reply.log_start_offset)
        has_moved = self.told.get(name) != offsets
        if name in self.wanted:
            self.told[name] = offsets
            if reply.records:  # to the back, so that a byte limit starves no other
                self.wanted[name] = self.wanted.pop(name)
        return has_moved or bool(reply.records or reply.error_code)


class FetchSessions:
    """One node's sessions. The one that has rested longest makes room for a new one."""

    def __init__(self, randomness: Randomness) -> None:
        self._randomness = randomness
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()

    def take(self, request: Message) -> FetchSession | None:
        """The session that the request begins or continues, brought up to date. Raises ApiError."""
        if request.session_epoch in (FIRST_EPOCH, FINAL_EPOCH):
            self._sessions.pop(request.session_id, None)
            if request.session_epoch == FINAL_EPOCH or not request.topics:
                return None
            session = self._begin()
        else:
            session = self._continue(request.session_id, request.session_epoch)
        session.update(request)
        if len(session.wanted) > _MAX_PARTITIONS:
            del self._sessions[session.id]
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        return session

    def _begin(self) -> FetchSession:
        if len(self._sessions) >= _MAX_SESSIONS:
            self._sessions.popitem(last=False)
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = self._randomness.getrandbits(31)
        return self._sessions.setdefault(session_id, FetchSession(session_id))

    def _continue(self, session_id: int, epoch: int) -> FetchSession:
        if (session := self._sessions.get(session_id)) is None:
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if epoch != session.next_epoch:
            raise ApiError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        session.next_epoch = epoch % _MAX_EPOCH + 1
        self._sessions.move_to_end(session_id)
        return session
