"""A model's hidden reasoning, where it comes as part of the text."""

import re

_THINKING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)


def after_thinking(text: str) -> str:
    """Some models begin with their reasoning, which is neither the answer nor to be stored."""
    return text.partition("</think>")[2].lstrip() if only_closes(text) else after_block(text)


def after_block(text: str) -> str:
    """Without only what is plainly marked as reasoning."""
    return _THINKING.sub("", text)


def only_closes(text: str) -> bool:
    """Some chat templates open the tag in the prompt, so that the reply only closes it.

    A tag in quotes, in code or in the middle of a sentence is being talked about.
    """
    before, closed, after = text.partition("</think>")
    return bool(closed) and not ("<think>" in before or _is_talked_about(before, after))


def _is_talked_about(before: str, after: str) -> bool:
    left, right = before.rpartition("\n")[2], after.partition("\n")[0]
    return bool(
        (left.endswith(('"', "'")) and right[:1] == left[-1])
        or (left.count("`") % 2 and right.count("`") % 2)
        or (before.count("```") % 2 and "```" in after)
        or (re.fullmatch(r"[\w,] ", left[-2:]) and re.match(r" [a-z]|[.,;:?)]", right))
    )
