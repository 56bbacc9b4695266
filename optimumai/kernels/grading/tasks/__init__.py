"""What a kernel is to compute: the task, its cases and their data, and how near an answer must come."""
