"""The verdict, and what it tells the learner."""
