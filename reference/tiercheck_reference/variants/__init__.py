"""Legal variants of the broker, applied from outside its code. They are the opposite of mutants.

Each gives the broker a trait that Kafka lacks but that no portable requirement forbids, so a
`fail` on a variant is a false alarm. The broker has no flag for them, and no check knows of them.
"""
