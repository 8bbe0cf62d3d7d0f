"""Compares the replies that two brokers gave to one scenario.

The checkers know what is illegal. A comparison also shows what nobody has thought to forbid.
"""
