"""Judges the spooled history of a stress round."""
