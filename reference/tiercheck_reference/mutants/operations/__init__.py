"""Defects that show once a limit is changed, or a file is lost or damaged."""
