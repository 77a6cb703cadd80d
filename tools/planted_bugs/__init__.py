"""Bugs to plant in copies of the solution, which measure the feedback of `project check`."""
