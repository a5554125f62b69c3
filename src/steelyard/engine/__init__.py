"""Runs what is missing from a run, and brings it to a decision."""
