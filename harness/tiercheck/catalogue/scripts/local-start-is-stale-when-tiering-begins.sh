start_broker
# Create a topic without tiering, and write three records.
create
printf '%s:value\n' a b c | produce
# Delete the first two, and enable tiering.
delete_records 2
alter remote.storage.enable=true
# Ask for the earliest local offset.
conclude "offset 2" "offset $(offset earliest-local)"
