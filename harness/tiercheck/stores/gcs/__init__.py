"""Google Cloud Storage, with fake-gcs-server as its emulator."""
