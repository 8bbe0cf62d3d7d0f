"""Asks the run's gate, three times for each store operation, and tells it of each stream."""

import asyncio
from http import HTTPStatus

import msgspec

from tiercheck.errors import HarnessError
from tiercheck.faults.rules import Action, StoreCall, StreamEvent
from tiercheck.rpc.client import HOST, ControlEndpoint

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class GateClient:
    """It keeps its connections, since a new one costs the gate a thread. Each has one call at a
    time, so a held call delays no other."""

    def __init__(self, endpoint: ControlEndpoint) -> None:
        self._endpoint = endpoint
        self._idle: list[_Connection] = []
        self._notes: set[asyncio.Task[bytes]] = set()  # the loop holds its tasks only weakly

    async def ask(self, call: StoreCall) -> Action:
        return msgspec.json.decode(await self._call("ask", call=call), type=Action)

    async def note_stream(self, event: StreamEvent) -> None:
        """It arrives even if the read is cancelled, or a closed stream would pass for a leak."""
        self._notes.add(note := asyncio.ensure_future(self._call("note_stream", event=event)))
        note.add_done_callback(self._notes.discard)
        await asyncio.shield(note)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _call(self, method: str, **arguments: object) -> bytes:
        try:
            status, body = await self._post(method, msgspec.json.encode(arguments))
        except (OSError, EOFError, IndexError, ValueError) as error:
            raise HarnessError(f"no answer: {error!r}") from None
        if status != HTTPStatus.OK:
            raise HarnessError(f"it answered {status}: {body.decode(errors='replace')}")
        return body

    async def _post(self, method: str, body: bytes) -> tuple[int, bytes]:
        reader, writer = self._idle.pop() if self._idle else await self._connect()
        head = (
            f"POST /gate.{method} HTTP/1.1\r\n"
            f"Authorization: Bearer {self._endpoint.token.revealed}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        try:
            writer.write(head.encode() + body)
            reply_head = (await reader.readuntil(b"\r\n\r\n")).lower()
            size_bytes = int(reply_head.partition(b"content-length:")[2].split()[0])
            reply = int(reply_head.split()[1]), await reader.readexactly(size_bytes)
        except BaseException:  # also when cancelled, or the next call would get this one's answer
            writer.close()
            raise
        self._idle.append((reader, writer))
        return reply

    async def _connect(self) -> _Connection:
        return await asyncio.open_connection(HOST, self._endpoint.port)
