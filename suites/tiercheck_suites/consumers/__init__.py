"""Other ways to consume a log: fetch sessions, share groups, and reads from a follower."""
