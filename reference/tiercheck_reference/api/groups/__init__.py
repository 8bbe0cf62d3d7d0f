"""The requests that the group coordinator answers."""
