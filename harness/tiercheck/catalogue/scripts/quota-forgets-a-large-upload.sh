start_broker remote.log.manager.copy.max.bytes.per.second=1000
# Create a tiered topic, and roll five segments of 100 kB. The quota allows one in 100 s.
create "${tiered[@]}"
for n in $(seq 6); do printf '%s:%0100000d\n' "$n" 0; done | produce --sync
# Count the segments in remote storage after 40 s.
sleep 40
conclude "1 segment" "$(find "$work/remote" -name '*.log' | wc -l) segment"
