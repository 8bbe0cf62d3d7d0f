"""What a check does as an operator would: read metrics, upgrade, and tend log folders."""
