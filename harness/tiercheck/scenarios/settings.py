"""The settings that a scenario may have: those whose effect the checkers know."""

import re
from collections.abc import Mapping

from tiercheck.errors import unknown_name
from tiercheck.history.policy import BROKER_DEFAULT, INHERITED

_FLAG, _COUNT, _LIMIT = "true|false", r"\d{1,19}", r"-1|\d{1,19}"
_POLICY = "delete|compact|compact,delete|delete,compact"
_LARGEST_LONG = 2**63 - 1

# Each table gives the form of each setting's value.
_CHANGEABLE = {
    "cleanup.policy": _POLICY,
    "delete.retention.ms": _COUNT,
    "flush.messages": "1",
    "index.interval.bytes": _COUNT,
    "local.retention.bytes": f"-2|{_LIMIT}",
    "local.retention.ms": f"-2|{_LIMIT}",
    "max.compaction.lag.ms": "1",
    "max.message.bytes": _COUNT,
    "message.timestamp.type": "createtime|logappendtime",
    "min.cleanable.dirty.ratio": r"0|1|0\.\d{1,6}",
    "min.compaction.lag.ms": _COUNT,
    "remote.log.copy.disable": _FLAG,
    "remote.log.delete.on.disable": _FLAG,
    "remote.storage.enable": _FLAG,
    "retention.bytes": _LIMIT,
    "retention.ms": _LIMIT,
}
_OF_A_NEW_TOPIC = _CHANGEABLE | {
    "compression.type": "producer|uncompressed|gzip|snappy|lz4|zstd",
    "message.timestamp.after.max.ms": _COUNT,
    "remote.copy.lag.ms": _COUNT,
    "segment.index.bytes": _COUNT,
    "segment.ms": _COUNT,
}
_OF_A_CHANGE = _CHANGEABLE | {name: f"{_CHANGEABLE[name]}|{BROKER_DEFAULT}" for name in INHERITED}
_OF_A_BROKER = {
    "log.cleaner.dedupe.buffer.size": _COUNT,
    "log.cleaner.delete.retention.ms": _COUNT,
    "log.cleanup.policy": _POLICY,
    "log.retention.ms": _LIMIT,
    "remote.fetch.max.wait.ms": r"\d{1,4}",
    "remote.log.compaction.enable": "false",
    "remote.log.index.file.cache.total.size.bytes": _COUNT,
}
# A scenario is in lower case throughout, and a broker takes these only as Kafka spells them.
_SPELLINGS = {"createtime": "CreateTime", "logappendtime": "LogAppendTime"}


def check_new_topic(settings: Mapping[str, str]) -> None:
    """Raises a `ValueError` that names the first setting which a topic cannot begin with."""
    _check(settings, _OF_A_NEW_TOPIC)


def check_change(settings: Mapping[str, str]) -> None:
    """The same, for a change of a topic."""
    if fixed := sorted(settings.keys() & _OF_A_NEW_TOPIC.keys() - _OF_A_CHANGE.keys()):
        raise ValueError(f"{fixed[0]} can be set only when the topic is created")
    _check(settings, _OF_A_CHANGE)


def check_broker(settings: Mapping[str, str]) -> None:
    """The same, for a change of the broker's settings."""
    _check(settings, _OF_A_BROKER)


def as_sent(settings: Mapping[str, str]) -> dict[str, str | None]:
    """The settings as a request has them. None leaves one to the broker's default."""
    return {
        name: None if value == BROKER_DEFAULT else _SPELLINGS.get(value, value)
        for name, value in settings.items()
    }


def _check(settings: Mapping[str, str], forms: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if name not in forms:
            raise ValueError(str(unknown_name("setting", name, forms)))
        is_well_formed = re.fullmatch(forms[name], value, re.ASCII)
        if not is_well_formed or (value.isdecimal() and int(value) > _LARGEST_LONG):
            raise ValueError(f"{name} cannot be {value[:40]!r}")
