"""Stored datasets: versions, groups, golden sets, candidates and holdouts.

A run imports `binding`, so nothing is imported here.
"""
