"""LOG: what any broker owes on a topic that is neither tiered nor compacted."""
