"""`tiercheck replay` for several scenarios, or for two targets."""
