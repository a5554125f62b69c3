"""Rules of redaction and retention."""

TABLES = """
"""

TEAM_TABLES = """
"""
