"""What checks of compacted topics share, so that they hold for a cleaner of any design."""
