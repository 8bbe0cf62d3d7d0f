"""What a user would write in a target file about a trait that several variants have."""

# Without ListOffsets -4, only the store's journal shows that a read is remote.
NO_LOCAL_START = """
[tiering]
cold_read = "store-journal"
"""
# The ID in an object's key has 22 characters, but Metadata does not tell them.
NO_TOPIC_IDS = f"""
[store]
topic_keys = ["${{topic}}-{"?" * 22}/*"]
"""
