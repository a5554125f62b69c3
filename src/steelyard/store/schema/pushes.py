"""Where news is sent, and what was sent."""

TABLES = """
"""

TEAM_TABLES = """
"""
