"""Defects that show only at the ends of what records, requests and settings allow."""
