"""The business rules that a schema cannot state."""

import json
from typing import Any

from steelyard import Score

CALLING_CODES = {"DE": "+49", "GB": "+44", "JP": "+81", "US": "+1"}


def check(case: Any, output: Any) -> Score:
    try:
        user = dict(json.loads(output.text.strip().strip("`").removeprefix("json")))
        minor, code = user["age"] < 18, CALLING_CODES[user["country"]]
        rules = {
            "the phone number has its country's code": user["phone"].startswith(code),
            "minors, and no others, have a guardian": minor == ("guardian_email" in user),
            "minors are on the free plan": not minor or user["plan"] == "free",
            "a business plan names its company": user["plan"] != "business" or "company" in user,
            "the address reaches no real person": user["email"].endswith("@example.com"),
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        # A function that raises is an evaluator error, but this is the output's fault.
        return Score(False, f"not a registration: {error!r}", "schema_failure")
    for field, wanted in case.metadata.get("wanted", {}).items():
        rules[f"{field} is {wanted}, as asked"] = user.get(field) == wanted
    if broken := [rule for rule, holds in rules.items() if not holds]:
        return Score(False, f"broken: {'; '.join(broken)}", "invalid_output")
    return Score(True, f"all {len(rules)} rules hold")
