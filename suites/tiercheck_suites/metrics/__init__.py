"""MET: the broker's metrics agree with the store and with the journal of the calls to it."""
