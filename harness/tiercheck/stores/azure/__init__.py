"""Azure Blob Storage, with Azurite as its emulator."""
