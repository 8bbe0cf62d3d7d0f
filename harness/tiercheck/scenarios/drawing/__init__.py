"""What scenarios are drawn from, and which of that a target may be given."""
