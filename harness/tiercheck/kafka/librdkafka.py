"""What every confluent-kafka client of the harness has in common."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from tiercheck.kafka.permissions import refusal_in
from tiercheck.kafka.security import Security
from tiercheck.kafka.transport import Route
from tiercheck.outcomes import Inconclusive, Unsupported
from tiercheck.waiting.throttling import THROTTLED

_SILENT = logging.getLogger("tiercheck.librdkafka")
_SILENT.addHandler(logging.NullHandler())


def client_settings(route: Route) -> dict[str, Any]:
    """The librdkafka settings that every producer and consumer of the harness has."""
    return {
        "bootstrap.servers": route.bootstrap,
        **_security_settings(route.security),
        "client.id": "tiercheck",
        "logger": _SILENT,
        "throttle_cb": lambda event: THROTTLED.add(event.throttle_time),
        "allow.auto.create.topics": False,  # or a client would bring a deleted topic back
        "enable.metrics.push": False,
        # The defaults hide waits of up to a second, which would add up to most of a run.
        "enable.sparse.connections": False,
        "reconnect.backoff.ms": 20,
        "reconnect.backoff.max.ms": 200,
        "retry.backoff.ms": 20,
        "retry.backoff.max.ms": 200,
    }


@contextmanager
def sending(api: str) -> Iterator[None]:
    """Gives a failure of librdkafka in the block a verdict that names this request."""
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if refusal := refusal_in(exception):
            raise refusal from None
        if error.code() in (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION):
            raise Unsupported(f"librdkafka cannot send this broker {api}: {error.str()}") from None
        raise Inconclusive(f"{api} failed with {error.name()}: {error.str()}") from None


def _security_settings(security: Security) -> dict[str, Any]:
    settings: dict[str, Any] = {"security.protocol": security.protocol}
    if tls := security.tls:
        settings["enable.ssl.certificate.verification"] = tls.verifies_certificate
        settings["ssl.endpoint.identification.algorithm"] = (
            "https" if tls.verifies_host_name else "none"
        )
        if tls.authorities:
            settings["ssl.ca.pem"] = tls.authorities
        if tls.private_key:
            settings["ssl.certificate.pem"] = tls.certificate_chain
            settings["ssl.key.pem"] = tls.private_key.revealed
    if sasl := security.sasl:
        settings["sasl.mechanism"] = sasl.mechanism
        settings["sasl.username"] = sasl.username
        settings["sasl.password"] = sasl.password.revealed
    return settings
