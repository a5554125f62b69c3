"""Stored targets, evaluators, experiments, policies and templates."""

TABLES = """
"""

TEAM_TABLES = """
"""
