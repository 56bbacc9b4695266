"""The graph itself: its few kinds of node, and the index arithmetic of its views."""
