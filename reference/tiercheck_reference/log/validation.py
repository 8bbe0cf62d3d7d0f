"""What a leader demands of a produced batch, and how it stores it (Kafka's LogValidator)."""

from collections.abc import Collection

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck.wire.budget import BatchTooLarge
from tiercheck.wire.codes import ErrorCode, MalformedData
from tiercheck.wire.compression import Codec
from tiercheck.wire.outline import Outline
from tiercheck_reference.config.setting import LONG_MAX
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.errors import ApiError

_NO_TIMESTAMP = -1
_MIN_TIMESTAMP = -LONG_MAX - 1


def accept_batch(data: bytes, config: TopicConfig, now_ms: int) -> Batch:
    try:
        batch = _only_batch(data)
        check_size(batch, config)
        check_header(batch.header)
        records = batch.outline()
    except BatchTooLarge as error:
        raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, str(error)) from error
    except MalformedData as error:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, str(error)) from error
    timestamps_ms = [batch.header.base_timestamp_ms + each for each in records.timestamp_deltas_ms]
    if min(timestamps_ms) < _MIN_TIMESTAMP or max(timestamps_ms) > LONG_MAX:
        raise ApiError(ErrorCode.INVALID_TIMESTAMP, "a timestamp does not fit into 64 bits")
    check_offsets(batch.header, records)
    check_keys(records, config)
    check_record_sizes(batch, records, config)
    check_timestamps(timestamps_ms, config, now_ms)
    stored = _as_stored(batch, max(timestamps_ms), config, now_ms)
    check_size(stored, config)
    return stored


def check_size(batch: Batch, config: TopicConfig) -> None:
    if len(batch.data) > config.max_message_bytes:
        raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, "the batch is over max.message.bytes")
    if len(batch.data) > config.segment_bytes:
        raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, "the batch is over segment.bytes")


def check_header(header: BatchHeader) -> None:
    if header.is_control or header.delete_horizon_ms is not None:
        raise ApiError(ErrorCode.INVALID_RECORD, "only a broker writes markers and horizons")
    if header.has_log_append_time:
        raise ApiError(ErrorCode.INVALID_TIMESTAMP, "only a broker sets the log append time")
    if header.record_count < 1 or header.last_offset_delta != header.record_count - 1:
        raise ApiError(ErrorCode.INVALID_RECORD, "the record count does not fit the offset range")
    if (header.producer_id >= 0 or header.is_transactional) and min(header.producer) < 0:
        raise ApiError(ErrorCode.INVALID_RECORD, "the producer's ID, epoch or sequence is missing")


def check_offsets(header: BatchHeader, records: Outline) -> None:
    if header.base_offset != 0 or records.offset_deltas != list(range(header.record_count)):
        raise ApiError(ErrorCode.INVALID_RECORD, "records must be numbered from 0, without gaps")


def check_keys(records: Outline, config: TopicConfig) -> None:
    if config.compacts and records.lacks_a_key:
        raise ApiError(ErrorCode.INVALID_RECORD, "a compacted topic takes no record without a key")


def check_record_sizes(batch: Batch, records: Outline, config: TopicConfig) -> None:
    """Without compression, `max.message.bytes` already bounds each record."""
    is_compressed = batch.header.codec is not Codec.NONE
    if is_compressed and records.largest_record_bytes > config.max_decompressed_record_bytes:
        raise ApiError(ErrorCode.INVALID_RECORD, "a record is over max.decompressed.message.bytes")


def check_timestamps(timestamps_ms: Collection[int], config: TopicConfig, now_ms: int) -> None:
    if config.uses_log_append_time:
        return
    earliest_ms = now_ms - config.timestamp_before_max_ms
    latest_ms = now_ms + config.timestamp_after_max_ms
    for timestamp_ms in timestamps_ms:
        if not earliest_ms <= timestamp_ms <= latest_ms and timestamp_ms != _NO_TIMESTAMP:
            raise ApiError(
                ErrorCode.INVALID_TIMESTAMP,
                f"timestamp {timestamp_ms} is outside {earliest_ms} to {latest_ms}",
            )


def _only_batch(data: bytes) -> Batch:
    batch = Batch(BatchHeader.read(data), data)
    if batch.header.size_bytes < len(data):
        raise ApiError(ErrorCode.INVALID_RECORD, "a partition takes one batch per request")
    if batch.header.size_bytes > len(data) or not batch.has_valid_crc():
        raise MalformedData("the batch is cut short or fails its checksum")
    return batch


def _as_stored(batch: Batch, max_timestamp_ms: int, config: TopicConfig, now_ms: int) -> Batch:
    # Indexes and retention trust the header's timestamp, and some clients leave it unset.
    codec = batch.header.codec if config.codec is None else config.codec
    if (codec, max_timestamp_ms) != (batch.header.codec, batch.header.max_timestamp_ms):
        batch = batch.repacked(codec, max_timestamp_ms)
    return batch.with_log_append_time(now_ms) if config.uses_log_append_time else batch
