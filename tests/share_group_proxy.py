"""A pytest plugin that sends each share group through a proxy which falsifies its timestamps."""

import socket
import socketserver
import struct
import threading
from contextlib import suppress

from tiercheck.checks import share_group
from tiercheck.wire.batches import Batch, BatchHeader

SHARE_FETCH_KEY = 78
HEADER_BYTES, MAGIC_AT, MAGIC = 61, 16, 2
LOOPBACK = "127.0.0.1"


def with_false_timestamps(reply):
    for start in range(len(reply) - HEADER_BYTES):
        if reply[start + MAGIC_AT] == MAGIC:
            header = BatchHeader.read(reply, start)
            end = start + header.size_bytes
            batch = Batch(header, reply[start:end])
            if start + HEADER_BYTES <= end <= len(reply) and batch.has_valid_crc:
                reply = reply[:start] + batch.with_log_append_time(1).data + reply[end:]
    return reply


def frames(connection):
    with suppress(OSError), connection.makefile("rb") as stream:
        while size := stream.read(4):
            yield size + stream.read(int.from_bytes(size))


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        ports = (self.server.broker_port, self.server.server_address[1])
        brokers, ours = (LOOPBACK.encode() + struct.pack(">i", port) for port in ports)
        with suppress(OSError), socket.create_connection((LOOPBACK, ports[0])) as broker:
            # A broker answers the requests of one connection in order.
            replies = frames(broker)
            for request in frames(self.request):
                broker.sendall(request)
                reply = next(replies, b"").replace(brokers, ours)
                if int.from_bytes(request[4:6]) == SHARE_FETCH_KEY:
                    reply = with_false_timestamps(reply)
                self.request.sendall(reply)


def pytest_configure():
    sound = share_group.client_settings

    def client_settings(route):
        settings = sound(route)
        proxy = socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay)
        proxy.daemon_threads = True
        proxy.broker_port = int(settings["bootstrap.servers"].rpartition(":")[2])
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        return settings | {"bootstrap.servers": f"{LOOPBACK}:{proxy.server_address[1]}"}

    share_group.client_settings = client_settings
