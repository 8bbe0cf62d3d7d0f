"""Compares the segment metadata, the store and the partitions' offsets. It only reads."""
