"""The host's side of grading code. The container's side is in images/grader."""
