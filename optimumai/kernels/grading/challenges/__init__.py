"""What a challenge is: its folder, its task, its cases, and how near an answer must come."""
