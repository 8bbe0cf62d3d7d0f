"""The producers, consumers and administrators of a stress round."""
