"""Spans, findings, and how each language spells a remedy. Everything else builds on these."""
