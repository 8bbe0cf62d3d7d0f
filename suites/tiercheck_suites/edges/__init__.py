"""Checks that go to the ends of what records, requests and settings allow."""
