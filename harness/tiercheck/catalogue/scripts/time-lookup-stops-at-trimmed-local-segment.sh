start_broker
# Create a topic, and write a record that is a minute old and one that is an hour old.
create
produce_at -60
produce_at -3600
# Roll the segment with a record of now.
alter segment.ms=1
produce_at 0
# Delete the first record.
delete_records 1
# Ask for the first offset of the last ten minutes.
conclude "offset 2" "offset $(offset $((($(date +%s) - 600) * 1000)))"
