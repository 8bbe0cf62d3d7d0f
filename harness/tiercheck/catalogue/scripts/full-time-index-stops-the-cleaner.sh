start_broker
# Create a compacted topic with small indexes, and hold its cleaner back.
create cleanup.policy=compact segment.index.bytes=24 index.interval.bytes=1 \
  min.cleanable.dirty.ratio=0 min.compaction.lag.ms=3600000
# Write 24 batches, of which four have the same key.
for n in $(seq 0 23); do
  if ((n % 6)); then echo "once-$n:other"; else echo same:overwritten; fi
done | produce --sync
# Let the cleaner run, and consume the topic.
alter min.compaction.lag.ms=0
sleep 5
conclude "1 value of that key" "$(consume | grep -c overwritten) value of that key"
