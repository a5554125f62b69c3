"""A skill under test: the same instructions with it and without it."""

from steelyard.scenarios.skill.scenario import Skill

__all__ = ["Skill"]
