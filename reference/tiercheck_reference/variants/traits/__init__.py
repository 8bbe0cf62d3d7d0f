"""The variants, by the part of the broker that they change."""
