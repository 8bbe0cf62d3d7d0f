"""Kafka's metrics of tiering and of the cleaner, and the names of their series for Prometheus."""

from enum import StrEnum

TOPIC_LABEL = "topic"

_OF_TOPICS = "kafka.server:type=BrokerTopicMetrics"
_METER_SUFFIX = "PerSec"


class Metric(StrEnum):
    """One of the broker's metrics, by the name that Kafka's documentation gives it."""

    COPY_REQUESTS = "RemoteCopyRequestsPerSec"
    COPY_BYTES = "RemoteCopyBytesPerSec"
    COPY_ERRORS = "RemoteCopyErrorsPerSec"
    COPY_LAG_SEGMENTS = "RemoteCopyLagSegments"
    COPY_LAG_BYTES = "RemoteCopyLagBytes"
    FETCH_REQUESTS = "RemoteFetchRequestsPerSec"
    FETCH_BYTES = "RemoteFetchBytesPerSec"
    FETCH_ERRORS = "RemoteFetchErrorsPerSec"
    DELETE_REQUESTS = "RemoteDeleteRequestsPerSec"
    DELETE_ERRORS = "RemoteDeleteErrorsPerSec"
    DELETE_LAG_SEGMENTS = "RemoteDeleteLagSegments"
    DELETE_LAG_BYTES = "RemoteDeleteLagBytes"
    REBUILD_REQUESTS = "BuildRemoteLogAuxStateRequestsPerSec"
    REBUILD_ERRORS = "BuildRemoteLogAuxStateErrorsPerSec"
    REMOTE_BYTES = "RemoteLogSizeBytes"
    REMOTE_SEGMENTS = "RemoteLogMetadataCount"
    EXPIRED_FETCHES = "ExpiresPerSec"
    QUEUED_READS = "RemoteLogReaderTaskQueueSize"
    COPY_THROTTLE_MS = "remote-copy-throttle-time-max"
    FETCH_THROTTLE_MS = "remote-fetch-throttle-time-max"
    KEY_MAP_PERCENT = "max-buffer-utilization-percent"
    DEAD_CLEANERS = "DeadThreadCount"
    DIRTY_PERCENT = "max-dirty-percent"
    CLEANER_IDLE_MS = "time-since-last-run-ms"
    UNCLEANABLE_PARTITIONS = "uncleanable-partitions-count"

    @property
    def mbean(self) -> str:
        """The domain and the type of Kafka's MBean."""
        return _MBEANS.get(self, _OF_TOPICS)

    @property
    def is_counter(self) -> bool:
        """Whether it is a meter, of which only the count since the broker's start is read."""
        return self.endswith(_METER_SUFFIX)

    @property
    def is_by_topic(self) -> bool:
        """Whether it has a series for each topic, beside that of the whole broker."""
        return self.mbean == _OF_TOPICS

    @property
    def series(self) -> str:
        """Its name for Prometheus, as the JMX exporter's usual rules for Kafka make it."""
        name = self.replace(_METER_SUFFIX, "_total")
        words = f"{self.mbean.replace(':type=', '_')}_{name}"
        return words.lower().replace(".", "_").replace("-", "_")


_MBEANS = {
    Metric.EXPIRED_FETCHES: "kafka.server:type=DelayedRemoteFetchMetrics",
    Metric.QUEUED_READS: "kafka.log.remote:type=RemoteStorageThreadPool",
    Metric.COPY_THROTTLE_MS: "kafka.server:type=RemoteLogManager",
    Metric.FETCH_THROTTLE_MS: "kafka.server:type=RemoteLogManager",
    Metric.KEY_MAP_PERCENT: "kafka.log:type=LogCleaner",
    Metric.DEAD_CLEANERS: "kafka.log:type=LogCleaner",
    Metric.DIRTY_PERCENT: "kafka.log:type=LogCleanerManager",
    Metric.CLEANER_IDLE_MS: "kafka.log:type=LogCleanerManager",
    Metric.UNCLEANABLE_PARTITIONS: "kafka.log:type=LogCleanerManager",
}
