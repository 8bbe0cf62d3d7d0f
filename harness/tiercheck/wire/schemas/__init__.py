"""The layouts of the messages of KIP-848, which kafka-python lacks, in the form that it reads."""
