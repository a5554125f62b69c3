"""A model's hidden reasoning, where it comes as part of the text."""

import re

_THINKING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)


def after_thinking(text: str) -> str:
    """Some models begin with their reasoning, which is neither the answer nor to be stored."""
    return _THINKING.sub("", text)
