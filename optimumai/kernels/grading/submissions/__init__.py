"""Finding the answer in a learner's file or notebook."""
