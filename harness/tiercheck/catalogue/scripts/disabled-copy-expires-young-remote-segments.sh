start_broker
# Create a tiered topic, and write a record of now and one that is two hours old.
create "${tiered[@]}" local.retention.bytes=1
produce_at 0
produce_at -7200
# Wait until the first is only in remote storage.
await offset_is earliest-local 1
# Disable copying, and keep records for an hour.
alter remote.log.copy.disable=true,local.retention.bytes=-2,retention.ms=3600000
sleep 3
# Ask for the earliest offset. The first record is only seconds old.
conclude "offset 0" "offset $(offset earliest)"
