"""The HTTP proxy between a plugin and its store, which injects faults into any cloud's API."""
