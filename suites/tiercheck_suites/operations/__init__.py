"""What operators do to a running broker: change its limits, and lose or damage its files."""
