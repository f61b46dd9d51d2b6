"""Datasets, read in place and never written to."""
