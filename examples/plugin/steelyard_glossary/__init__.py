"""Translations must keep to a glossary."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from steelyard import (
    BadInput,
    Case,
    CaseView,
    Conclusion,
    Evaluator,
    Evidence,
    Host,
    Issue,
    Output,
    Scenario,
    Score,
    Table,
)


class Glossary(Evaluator, kw_only=True):
    """Pass when each term in the input has its agreed translation in the output."""

    terms: dict[str, str]

    def prepare(self, host: Host) -> None:
        if not self.terms or not all(word.strip() for pair in self.terms.items() for word in pair):
            raise BadInput("give each term and its translation, as in {cart: panier}.", "terms")

    def check(self, case: Case) -> None:
        if not isinstance(case.input, str):
            raise BadInput("the input must be the text to translate.")

    def __call__(self, case: Case, output: Output) -> Score:
        used = [term for term in self.terms if holds(case.input, term)]
        missed = [term for term in used if not holds(output.text, self.terms[term])]
        titles = [f'"{term}" must be "{self.terms[term]}"' for term in missed]
        issues = [Issue(title, "major", "glossary", [Evidence(output.text)]) for title in titles]
        reason = "; ".join(titles) or "it keeps to the glossary"
        return Score(not missed, reason, details={"missed": missed}, issues=issues)


def holds(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE))


class Translation(Scenario):
    """Adds the glossary check, and sums up which terms were missed."""

    terms: dict[str, str]

    def prepare(self, host: Host) -> None:
        Glossary(terms=self.terms).prepare(host)

    def experiment(self) -> dict[str, Any]:
        glossary = {"type": "glossary", "terms": self.terms, "failure": "wrong_term"}
        return {"evaluators": [glossary], "taxonomy": ["wrong_term"]}

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        missed: Counter[str] = Counter()
        for trial in (trial for case in cases for trial in case.trials):
            for judgment in trial.judgments:
                if judgment.evaluator == "glossary" and judgment.details:
                    missed.update(judgment.details["missed"])
        rows = [[term, word, str(missed[term])] for term, word in self.terms.items()]
        return Conclusion(tables=[Table("Glossary", ["Term", "Translation", "Missed"], rows)])
