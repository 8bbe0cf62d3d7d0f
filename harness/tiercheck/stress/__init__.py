"""The stress profile: a long history from many clients at once, under seeded faults.

Every client is a generator that makes a request and yields how long it rests. On a live target each
has a thread. On a simulated one they take turns in virtual time, so a round repeats exactly. The
clients judge nothing. They spool their events to disk, and the checkers of scenarios read those
afterwards, one partition at a time.
"""
