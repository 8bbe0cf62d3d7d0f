"""One certificate for several releases, stores and files of settings."""
