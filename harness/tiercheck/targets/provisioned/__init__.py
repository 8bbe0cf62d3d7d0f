"""Brokers that tiercheck builds from their registries, and then runs from a target file."""
