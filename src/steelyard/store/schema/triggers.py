"""What starts a run, and each firing."""

TABLES = """
"""

TEAM_TABLES = """
"""
