"""Whether a running cluster's tiered data is whole. Nothing here writes to it or to its store."""
