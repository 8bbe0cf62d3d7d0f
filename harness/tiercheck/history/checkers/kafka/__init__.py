"""The checkers of Kafka's design. They judge only a log whose broker claims it and shows it."""
