start_broker remote.log.manager.fetch.max.bytes.per.second=1000
# Create a tiered topic with 20 partitions, and write records of 100 kB to each.
partitions=20 create remote.storage.enable=true local.retention.ms=100
for n in $(seq 200); do printf '%s:%0100000d\n' "$n" 0; done | produce
# Wait until they are only in remote storage.
are_remote() { [ "$(offset earliest-local)" = "$(offset latest)" ]; }
await are_remote
# Consume all partitions for some seconds. The quota is spent by the first record.
records=$(tool console-consumer --topic $topic --from-beginning --timeout-ms 8000 --max-messages 15 \
  --consumer-property max.partition.fetch.bytes=1048576 2>/dev/null | grep -c ^0 || true)
conclude "fewer than 15 records" "$( ((records < 15)) && echo fewer than 15 || echo "$records") records"
