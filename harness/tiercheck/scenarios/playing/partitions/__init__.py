"""What a scenario does to one partition: its writes, its reads and its waits."""
