start_broker
# Create a compacted topic, and hold its cleaner back.
create cleanup.policy=compact segment.ms=1 min.cleanable.dirty.ratio=0 min.compaction.lag.ms=3600000
# Write a key twice, and a gzip record of 20,000 bytes. Roll the segment.
printf 'same:overwritten\nsame:overwritten\nlarge:%020000d\n' 0 | produce --compression-codec gzip
echo other:rolls | produce
# Lower the limit to 10,000 bytes, and let the cleaner meet that record.
alter max.decompressed.message.bytes=10000,min.compaction.lag.ms=0
await grep -qi uncleanable -r "$work/broker.log" "$LOG_DIR"
# Raise the limit again, and consume the topic.
alter max.decompressed.message.bytes=1000000
sleep 5
conclude "1 value of that key" "$(consume | grep -c overwritten) value of that key"
