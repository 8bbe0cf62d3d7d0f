start_broker
# Create a tiered topic with an empty cleanup.policy and the default retention of seven days.
create remote.storage.enable=true segment.index.bytes=12
alter 'cleanup.policy=[]'
# Write a record that is eight days old, and one of now.
produce_at $((-8 * 86400))
produce_at 0
# Ask for the earliest offset some seconds later.
sleep 15
conclude "offset 0" "offset $(offset earliest)"
