"""The table of stages, and computing the results and files that a command asks for."""
