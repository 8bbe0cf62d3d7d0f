"""Search with feedback: the scenarios that reached a new state or new code, and their use.

Only a simulated broker is measured, since it is fast and repeats itself. No choice here depends on
the clock, so a seed gives one sequence of scenarios, and a duration only says where that ends.
"""
