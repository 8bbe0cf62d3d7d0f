"""A reply within a byte limit must still hold the record that was asked for."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tiercheck.api import PromiseBroken, Record, build_batch
from tiercheck_suites.either_tier import expect_byte_limit_kept


def log_that_serves(offset):
    batch = build_batch([Record(0, 0, b"key", b"value")]).placed(offset, leader_epoch=0)
    reply = SimpleNamespace(batches=[batch], size_bytes=len(batch.data), aborted=())
    log = Mock(**{"fetch.return_value": reply})
    log.ledger.visible.return_value = [Record(1, 0, b"key", b"value")]
    return log


def test_a_reply_with_only_an_earlier_batch_fails():
    wanted = Record(1, 0, b"key", b"value")
    expect_byte_limit_kept(log_that_serves(1), wanted, "max_bytes")
    with pytest.raises(PromiseBroken, match="lost-write"):
        expect_byte_limit_kept(log_that_serves(0), wanted, "max_bytes")
