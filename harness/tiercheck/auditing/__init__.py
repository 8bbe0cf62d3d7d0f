"""`tiercheck audit` from end to end: consistency, exposure and settings, and their views."""
