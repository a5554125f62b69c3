"""Agents: conversations, the tools that they call, and how well they answer."""
