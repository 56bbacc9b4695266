"""Which optimumai this is, and where."""

import os

__version__ = "0.1.0"
PACKAGE = os.path.join(os.path.dirname(__file__), "")  # every file of ours has this prefix
