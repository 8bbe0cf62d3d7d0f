"""Mechanical mutations of the reference broker, for `tools/mutations.py`.

cosmic-ray and mutmut do not fit this job. Neither drops a call, and both run a test command for
one mutation at a time, which costs minutes here. We need a broker that can have many mutations
switched on together, and that tells which of them took effect. The standard `ast` gives that.
"""
