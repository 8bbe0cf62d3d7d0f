"""Reads a segment's objects, and judges their sizes and the checksums of their batches."""

import msgspec

from tiercheck.audit.comparison import ABORT_INDEX_SUFFIX, LOG_SUFFIX
from tiercheck.audit.listing import THREE_OBJECT, KeyScheme
from tiercheck.audit.paced_store import PacedStore
from tiercheck.audit.segments import Segment
from tiercheck.stores.base import ObjectNotFound
from tiercheck.wire.batches import HEADER_BYTES, Batch, BatchHeader
from tiercheck.wire.codes import MalformedData

_READ_BYTES = 8 * 2**20
_MOST_MANIFEST_BYTES = 16 * 2**20
_MAGIC_POSITION = 16
_ENTRY_BYTES = {"index": 8, "timeindex": 12, ABORT_INDEX_SUFFIX: 34}


class Unreadable(Exception):
    """The object is in a form that tiercheck cannot judge, which the message names."""


class _ChunkIndex(msgspec.Struct, rename="camel"):
    original_file_size: int
    original_chunk_size: int
    transformed_chunk_size: int | None = None  # a compressed segment's chunks differ in size
    final_transformed_chunk_size: int | None = None

    @property
    def stored_bytes(self) -> int | None:
        if self.transformed_chunk_size is None or self.final_transformed_chunk_size is None:
            return None
        whole_chunks = max(0, self.original_file_size - 1) // max(1, self.original_chunk_size)
        return whole_chunks * self.transformed_chunk_size + self.final_transformed_chunk_size


class _IndexPlace(msgspec.Struct):
    position: int
    size: int


class _Manifest(msgspec.Struct, rename="camel"):
    chunk_index: _ChunkIndex
    segment_indexes: dict[str, _IndexPlace | None]
    compression: bool = False
    encryption: msgspec.Raw = msgspec.Raw(b"null")


def damage_of(store: PacedStore, scheme: KeyScheme, stem: str, segment: Segment) -> str | None:
    """What is wrong with the segment whose keys begin with `stem`, if anything.

    Raises `ObjectNotFound` if it is deleted meanwhile.
    """
    if scheme is THREE_OBJECT:
        damage = _of_manifest(store, stem, segment)
    else:
        damage = _of_index_files(store, stem)
    if not damage and segment.log_bytes != segment.size_bytes:
        damage = f"its log has {segment.log_bytes} bytes in place of {segment.size_bytes}"
    return damage or _of_batches(store, f"{stem}.{LOG_SUFFIX}", segment)


def _of_manifest(store: PacedStore, stem: str, segment: Segment) -> str | None:
    try:
        text = store.get(f"{stem}.rsm-manifest", 0, _MOST_MANIFEST_BYTES)
        manifest = msgspec.json.decode(text, type=_Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return "its manifest cannot be read"
    if (size_bytes := manifest.chunk_index.original_file_size) != segment.size_bytes:
        return f"its manifest tells of {size_bytes} bytes in place of {segment.size_bytes}"
    places = filter(None, manifest.segment_indexes.values())
    end = max((place.position + place.size for place in places), default=0)
    if end and len(store.get(f"{stem}.indexes", end - 1, 2)) != 1:
        return f"its indexes do not have the {end} bytes that its manifest tells of"
    is_encrypted = bytes(manifest.encryption) != b"null"
    if not (manifest.compression or is_encrypted):
        return None
    if (stored_bytes := manifest.chunk_index.stored_bytes) not in (None, segment.log_bytes):
        return f"its log has {segment.log_bytes} bytes in place of {stored_bytes}"
    unread = "batch checksums" if stored_bytes else "sizes and batch checksums"
    raise Unreadable(f"the {unread} of {'encrypted' if is_encrypted else 'compressed'} segments")


def _of_index_files(store: PacedStore, stem: str) -> str | None:
    for suffix, entry_bytes in _ENTRY_BYTES.items():
        try:
            size_bytes = len(store.get(f"{stem}.{suffix}"))
        except ObjectNotFound:
            continue  # the comparison knows which must be there
        if size_bytes % entry_bytes:
            return f"its {suffix} has {size_bytes} bytes, and so ends within an entry"
    return None


def _of_batches(store: PacedStore, key: str, segment: Segment) -> str | None:
    data, used, position, next_offset = b"", 0, 0, segment.start_offset

    def ahead(size_bytes: int) -> bytes:
        nonlocal data, used
        if (lacking_bytes := size_bytes - (len(data) - used)) > 0:
            start = position + len(data) - used
            data, used = data[used:] + store.get(key, start, max(lacking_bytes, _READ_BYTES)), 0
        return data[used : used + size_bytes]

    while position < segment.size_bytes:
        where = f"the batch at byte {position} of its log"
        head = ahead(min(HEADER_BYTES, segment.size_bytes - position))
        if _is_old_message(head, segment):
            raise Unreadable("the checksums of messages in a format from before Kafka 0.11")
        try:
            header = BatchHeader.read(head)
        except MalformedData:
            return f"{where} has no valid header"
        if position + header.size_bytes > segment.size_bytes:
            return f"{where} reaches past the end"
        if not Batch(header, ahead(header.size_bytes)).has_valid_crc():
            return f"{where} does not match its checksum"
        # The checksum does not cover the base offset.
        if header.base_offset < next_offset or header.last_offset > segment.end_offset:
            return f"{where} has the offsets {header.base_offset} to {header.last_offset}"
        position, used = position + header.size_bytes, used + header.size_bytes
        next_offset = header.last_offset + 1
    return None


def _is_old_message(head: bytes, segment: Segment) -> bool:
    """Zeros would pass for format 0, but no message has a length of 0."""
    offset, size_bytes = int.from_bytes(head[:8]), int.from_bytes(head[8:12])
    is_plausible = (
        segment.start_offset <= offset <= segment.end_offset and 0 < size_bytes < segment.size_bytes
    )
    return is_plausible and head[_MAGIC_POSITION : _MAGIC_POSITION + 1] in (b"\0", b"\1")
