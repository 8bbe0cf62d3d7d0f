"""UPG: what an older release has written outlasts an upgrade, and the work on it goes on."""
