start_broker
# Create a topic, and write batches of several records in a transaction that stays open.
create
"$KAFKA_HOME/bin/kafka-producer-perf-test.sh" --topic $topic --num-records 100000 --record-size 1 \
  --throughput 10 --transactional-id open --transaction-duration-ms 600000 --producer-props \
  "bootstrap.servers=$server" linger.ms=2000 transaction.timeout.ms=600000 >/dev/null 2>&1 &
has_records() { [ "$(offset latest)" -gt 2 ]; }
await has_records
# Delete the first record of its first batch.
delete_records 1
# Seek to the end with isolation.level=read_committed, which is the last stable offset.
errors=$(tool console-consumer --topic $topic --partition 0 --offset latest --timeout-ms 8000 \
  --isolation-level read_committed --consumer-property auto.offset.reset=none 2>&1 || true)
conclude "0 times out of range" "$(grep -c OffsetOutOfRangeException <<<"$errors" || true) times out of range"
