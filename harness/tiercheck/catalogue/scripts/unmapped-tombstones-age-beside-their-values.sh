start_broker log.cleaner.dedupe.buffer.size=1050000
# Create a compacted topic with delete.retention.ms=30000, and hold its cleaner back.
create cleanup.policy=compact delete.retention.ms=30000 segment.ms=1 min.compaction.lag.ms=3600000
alter segment.ms=3600000
roll() { alter segment.ms=1 && echo roll: | produce && alter segment.ms=3600000; }
# Write a value and 30,000 other keys, and roll the segment.
{ echo deleted:value; seq -f '%g:' 30000; } | produce
roll
# Write 20,000 more keys, which overflow the cleaner's map, and the value's tombstone. Roll again.
{ seq -f '%g:' 30001 50000; echo deleted:NULL; } | produce
roll
# Let one pass run, and wait for longer than delete.retention.ms. A consumer still gets the value.
alter min.compaction.lag.ms=0
await grep -qs "^$topic " "$work/data/cleaner-offset-checkpoint"
sleep 31
[ "$(consume --max-messages 1)" = value ]
# Let the next pass run, and go on consuming within delete.retention.ms.
alter min.cleanable.dirty.ratio=0
conclude "1 tombstone" "$(consume | grep -c '^null' || true) tombstone"
