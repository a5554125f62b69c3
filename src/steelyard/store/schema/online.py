"""Traces from production, and their scores."""

TABLES = """
"""

TEAM_TABLES = """
"""
