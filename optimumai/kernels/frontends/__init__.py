"""Source text in, typed IR out."""
