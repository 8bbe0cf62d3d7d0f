"""What a certificate tells of a plugin without judging it: its costs, and the clones it suits."""
