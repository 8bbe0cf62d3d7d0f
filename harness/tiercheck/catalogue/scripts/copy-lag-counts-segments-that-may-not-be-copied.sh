jmx=127.0.0.1:$((PORT + 2))
broker_options=$(printf -- '-Dcom.sun.management.jmxremote.%s ' "port=${jmx#*:}" host=127.0.0.1 \
  ssl=false authenticate=false)-Djava.rmi.server.hostname=127.0.0.1
start_broker
# Create a tiered topic that copies only segments which are ten hours old.
create "${tiered[@]}" remote.copy.lag.ms=36000000
# Write a record that is two hours old, and three of now.
produce_at -7200
printf '%s:value\n' a b c | produce --sync
# Lower remote.copy.lag.ms to an hour, and wait until the one eligible segment is copied.
alter remote.copy.lag.ms=3600000
await offset_is latest-tiered 0
# Read RemoteCopyLagSegments.
lag=$("$KAFKA_HOME/bin/kafka-jmx.sh" --jmx-url "service:jmx:rmi:///jndi/rmi://$jmx/jmxrmi" --one-time true \
  --object-name "kafka.server:type=BrokerTopicMetrics,name=RemoteCopyLagSegments,topic=$topic" | tail -1)
conclude "0 segments" "${lag##*,} segments"
