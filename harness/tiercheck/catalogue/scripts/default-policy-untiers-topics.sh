start_broker
# Create a tiered topic that has no cleanup.policy of its own.
create "${tiered[@]}" local.retention.bytes=1
# Write three records, and wait until two are only in remote storage.
printf '%s:value\n' a b c | produce --sync
await offset_is earliest-local 2
# Make compaction the cluster's default. The broker should refuse that.
tool configs --alter --entity-type brokers --entity-default --add-config log.cleanup.policy=compact || true
# Consume the topic.
conclude "3 records" "$(consume | grep -c value || true) records"
