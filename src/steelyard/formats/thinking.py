"""A model's hidden reasoning, where it comes as part of the text."""

import re

_THINKING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)


def after_thinking(text: str) -> str:
    """Some models begin with their reasoning, which is neither the answer nor to be stored.

    Some chat templates open the tag in the prompt, so that the reply only closes it. A tag in
    quotes or in a block of code is being talked about.
    """
    before, closed, after = text.partition("</think>")
    quoted = before.endswith(("`", '"', "'")) and after[:1] == before[-1]
    if closed and not ("<think>" in before or quoted or before.count("```") % 2):
        return after.lstrip()
    return _THINKING.sub("", text)
