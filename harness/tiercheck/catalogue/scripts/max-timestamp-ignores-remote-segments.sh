start_broker
# Create a tiered topic, and write a record of now and one that is an hour old.
create "${tiered[@]}" local.retention.bytes=1
produce_at 0
produce_at -3600
# Wait until the first is only in remote storage.
await offset_is earliest-local 1
# Ask for the offset of the greatest timestamp.
conclude "offset 0" "offset $(offset max-timestamp)"
