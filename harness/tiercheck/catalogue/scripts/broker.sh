#!/usr/bin/env bash
# Starts one broker in a temporary folder, repeats the defect, and removes it all again.
# KAFKA_HOME names an unpacked release. CLASSPATH must hold LocalTieredStorage, which is in the
# test-fixtures jar of kafka-storage, and before 4.4 in its test jar.
# Exits 1 if the defect shows, 0 if it does not, and 2 if the set-up fails.
set -Eeuo pipefail
: "${KAFKA_HOME:?}" "${PORT:=19092}"
server=127.0.0.1:$PORT work=$(mktemp -d) topic=repeat
export LOG_DIR=$work/logs
trap 'exit 2' ERR
trap 'for job in $(jobs -p); do kill -9 "$job"; wait "$job" || true; done 2>/dev/null; rm -rf "$work"' EXIT

tool() { "$KAFKA_HOME/bin/kafka-$1.sh" --bootstrap-server "$server" "${@:2}"; }
start_broker() { # SETTING...
  printf '%s\n' process.roles=broker,controller node.id=1 "log.dirs=$work/data" \
    "listeners=PLAINTEXT://$server,CONTROLLER://127.0.0.1:$((PORT + 1))" \
    controller.listener.names=CONTROLLER "controller.quorum.voters=1@127.0.0.1:$((PORT + 1))" \
    offsets.topic.{replication.factor,num.partitions}=1 \
    transaction.state.log.{replication.factor,min.isr,num.partitions}=1 \
    rlmm.config.remote.log.metadata.topic.{replication.factor,min.isr,num.partitions}=1 \
    remote.log.storage.system.enable=true remote.log.metadata.manager.listener.name=PLAINTEXT \
    remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage \
    "rsm.config.dir=$work/remote" remote.log.manager.task.interval.ms=200 \
    log.{initial.task.delay,retention.check.interval,cleaner.backoff}.ms=200 \
    group.initial.rebalance.delay.ms=0 "$@" >"$work/server.properties"
  "$KAFKA_HOME/bin/kafka-storage.sh" format -t MkU3OEVBNTcwNTJENDM2Qg -c "$work/server.properties" >/dev/null
  KAFKA_OPTS=${broker_options:-} "$KAFKA_HOME/bin/kafka-server-start.sh" "$work/server.properties" \
    >"$work/broker.log" 2>&1 &
  await grep -q 'Kafka Server started' "$work/broker.log"
}
await() { # COMMAND...
  for _ in $(seq 90); do "$@" && return; sleep 1; done
  echo "Gave up waiting for: $*" >&2
  tail -n 20 "$work/broker.log" >&2
  exit 2
}
create() { tool topics --create --topic $topic --partitions "${partitions:-1}" "${@/#/--config=}" >&2; }
alter() { tool configs --alter --topic $topic --add-config "$1" >&2; }
produce() { tool console-producer --topic $topic --property parse.key=true \
  --property key.separator=: --property null.marker=NULL "$@" >&2; }
produce_at() { tool verifiable-producer --topic $topic --max-messages 1 \
  --message-create-time $((($(date +%s) + $1) * 1000)) >/dev/null; } # SECONDS_FROM_NOW
consume() { tool console-consumer --topic $topic --partition 0 --offset earliest --timeout-ms 8000 \
  "$@" 2>/dev/null | grep -v deprecated || true; }
offset() { tool get-offsets --topic $topic --time "$1" | sed 's/.*://'; }
offset_is() { [ "$(offset "$1")" = "$2" ]; }
delete_records() { # BEFORE_OFFSET
  echo '{"version":1,"partitions":[{"topic":"'$topic'","partition":0,"offset":'"$1"'}]}' >"$work/delete.json"
  tool delete-records --offset-json-file "$work/delete.json" >&2
}
conclude() { # EXPECTED OBSERVED
  printf 'Expected: %s\nObserved: %s\n' "$1" "$2"
  if [ "$1" = "$2" ]; then exit 0; else exit 1; fi
}
# With an index of one entry, each batch rolls the segment.
tiered=(remote.storage.enable=true segment.index.bytes=12 retention.ms=-1)
