"""Renderings of a report: terminal, Markdown, JUnit and HTML."""
