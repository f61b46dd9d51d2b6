"""Scores, computed from stored boxes alone."""
