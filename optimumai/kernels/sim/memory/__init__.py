"""Simulated memory: allocations, the caller's arrays among them, and what is known of their cells."""
