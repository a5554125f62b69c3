"""Questions that are answered later."""

TABLES = """
"""

TEAM_TABLES = """
"""
