start_broker
# Create a tiered topic with local.retention.ms=300.
create "${tiered[@]}" local.retention.ms=300
# Write a record that is dated 30 minutes ahead, and two of now.
produce_at 1800
printf '%s:value\n' a b | produce --sync
# Wait until they are copied, and ask for the earliest local offset some seconds later.
await offset_is latest-tiered 1
sleep 5
conclude "above 0" "$(offset earliest-local | sed 's/^[1-9].*/above 0/')"
