"""What is derived from a decision, so that its cases can be paged."""

TABLES = """
"""

TEAM_TABLES = """
"""
