"""One handler for each kind of Python expression and statement."""
