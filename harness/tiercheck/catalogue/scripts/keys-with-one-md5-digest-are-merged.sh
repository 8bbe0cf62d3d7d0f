start_broker
# Create a compacted topic.
create cleanup.policy=compact segment.ms=1 min.cleanable.dirty.ratio=0
# Write one value for each of two keys that have the same MD5 digest. Marc Stevens found them.
printf 'TEXTCOLLBYfGiJUETHQ4h%scKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak:kept\n' A E | produce
# Roll the segment, and let the cleaner run.
echo other:rolls | produce
await grep -qs "^$topic " "$work/data/cleaner-offset-checkpoint"
# Consume the topic.
conclude "2 values" "$(consume | grep -c kept) values"
