"""Grading a class from its files, which are read and never executed. docs/instructors.md is the guide.

assignment.py reads the instructor's file and roster.py the students'. marking.py gives one mark, in a process
from workers.py or cluster.py. job.py runs them all and keeps them; gradebook.py and gradescope.py write them out.
"""
