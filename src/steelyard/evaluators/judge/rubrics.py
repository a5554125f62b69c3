"""The shipped rubrics. Each is worded to suit a verdict, a score, a label or a comparison."""

from difflib import get_close_matches

from msgspec import Struct

from steelyard.core.errors import BadInput


class Rubric(Struct, frozen=True):
    text: str
    needs: str | None = None
    """The field that every case must have."""
    failure: str | None = None


RUBRICS = {
    "correctness": Rubric(
        "Correctness. The answer agrees with the expected answer on everything that the input asks"
        " for. Wording, order and format may differ, and further detail is fine unless it conflicts"
        " with the expected answer. A wrong or missing fact, number or conclusion falls short. So"
        " does hedging between several answers, or declining where the expected answer does not.",
        needs="expected",
    ),
    "groundedness": Rubric(
        "Groundedness. Every factual claim in the answer is stated in the context or follows"
        " directly from it. A claim that the context contradicts or does not mention falls short,"
        " even if you know it to be true. Saying nothing is not being grounded: if the context"
        ' answers the input, then "I don\'t know", a refusal or an empty answer fails entirely.'
        " If the context does not answer the input, an answer that says so meets this rubric.",
        needs="context",
        failure="unsupported_claim",
    ),
    "relevance": Rubric(
        "Relevance. The answer addresses what the input asks, in each of its parts, and stays on"
        " that subject. Answering another question, evading, or burying the point in unrelated"
        " material falls short. Whether the answer is true is not judged here."
    ),
    "instruction_following": Rubric(
        "Instruction following. The answer does what the input tells it to, and keeps every stated"
        " constraint, such as format, length, language, tone and things to include or leave out."
        " Check the instructions one by one: breaking any falls short, however good the answer is"
        " in other ways."
    ),
}


def shipped(rubric: str, option: tuple[str, ...]) -> Rubric | None:
    """The rubric of that name. A misspelt name would quietly become a rubric of one word."""
    words = rubric.split()
    name = "_".join(words)
    if len(words) == 1 and name in RUBRICS:
        return RUBRICS[name]
    if len(words) == 1 or name.lower() in RUBRICS:
        for near in get_close_matches(name.lower(), RUBRICS, n=1, cutoff=0.75):
            raise BadInput(
                f'no shipped rubric is called "{rubric.strip()}". The closest is "{near}".'
                " Write a rubric of your own as a sentence.",
                option,
            )
    return None
