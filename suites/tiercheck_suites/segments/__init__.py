"""Segments as files: where they roll, what is stored with them, and when they leave the disk."""
