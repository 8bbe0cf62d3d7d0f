"""What a stress round does once its load has ended."""
