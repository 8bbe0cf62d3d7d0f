"""The portable checkers, one for each family of anomalies. They judge what a consumer can see.

They are given a `PortableLog`, which knows no segment and no tier. Those in `kafka` know more.
"""
