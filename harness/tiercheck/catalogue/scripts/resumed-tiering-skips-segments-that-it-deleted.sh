start_broker
# Create a tiered topic that keeps its local segments.
create "${tiered[@]}"
# Write three records, and wait until two are in both tiers.
printf '%s:value\n' a b c | produce --sync
await offset_is latest-tiered 1
# Disable tiering, and have the remote segments deleted.
alter remote.storage.enable=false,remote.log.delete.on.disable=true
is_empty() { [ -z "$(find "$work/remote" -name '*.log')" ]; }
await is_empty
# Enable tiering again, with a local retention that reaches those records.
alter remote.storage.enable=true,local.retention.bytes=1
echo d:value | produce
await offset_is earliest-local 3
# Consume the topic.
conclude "4 records from offset 0" "$(consume | grep -c value || true) records from offset $(offset earliest)"
