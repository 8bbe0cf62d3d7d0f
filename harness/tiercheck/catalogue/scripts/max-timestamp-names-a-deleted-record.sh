start_broker
# Create a topic, and write a record of now and one that is an hour old.
create
produce_at 0
produce_at -3600
# Delete the first record.
delete_records 1
# Ask for the offset of the greatest timestamp.
conclude "offset 1" "offset $(offset max-timestamp)"
