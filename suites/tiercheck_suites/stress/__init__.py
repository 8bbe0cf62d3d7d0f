"""The checks of `--profile stress`."""
