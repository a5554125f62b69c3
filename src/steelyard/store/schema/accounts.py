"""Users, projects, roles and what they did."""

TABLES = """
"""

TEAM_TABLES = """
"""
