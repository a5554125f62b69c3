"""Work that waits for a worker, or that one has done."""

TABLES = """
"""

TEAM_TABLES = """
"""
