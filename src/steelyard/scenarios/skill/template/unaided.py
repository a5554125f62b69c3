"""The way without the skill: one sample record, with the fields that were asked for changed."""

import json
import re
import sys

asked = sys.stdin.read()
user = {
    "username": "test_user",
    "email": "test_user@example.com",
    "country": "US",
    "phone": "+12025550100",
    "age": 30,
    "plan": "free",
    "accepted_terms": True,
}
if country := re.search(r"\b(DE|GB|JP|US)\b", asked):
    user["country"] = country[1]
if plan := re.search(r"\b(free|pro|business)\b", asked):
    user["plan"] = plan[1]
if age := re.search(r"aged (\d+)", asked):
    user["age"] = int(age[1])
print(json.dumps(user))
