"""Gets to know a broker that nobody has described in code, by what it does.

Many brokers store and echo any setting, so a setting that is read back proves nothing. The survey
makes each thing happen once. A probe that fails costs its own features and nothing else, and a
feature that is owed stays, so that its checks can fail.
"""
