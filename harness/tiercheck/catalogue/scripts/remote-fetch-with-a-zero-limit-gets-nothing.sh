start_broker
# Create a tiered topic, write three records, and wait until two are only in remote storage.
create "${tiered[@]}" local.retention.bytes=1
printf '%s:value\n' a b c | produce --sync
await offset_is earliest-local 2
# Consume the topic with max.partition.fetch.bytes=0.
records=$(consume --consumer-property max.partition.fetch.bytes=0 | grep -c value || true)
conclude "3 records" "$records records"
