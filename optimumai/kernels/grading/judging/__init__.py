"""Running a kernel on a challenge's cases."""
