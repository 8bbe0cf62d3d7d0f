"""Checks that cross the states of a log, and the changes of a setting, with what is then owed."""
