"""Defects that show only in some state of a log, or after some change of a setting."""
