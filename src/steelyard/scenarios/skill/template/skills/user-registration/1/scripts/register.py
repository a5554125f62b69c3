"""Reads a request on standard input, and prints a registration that keeps every rule."""

import json
import re
import sys
from pathlib import Path
from zlib import crc32

request = sys.stdin.read()
phones = json.loads((Path(__file__).parents[1] / "assets" / "phones.json").read_text())


def asked(pattern: str, default: str) -> str:
    found = re.search(pattern, request)
    return found[1] if found else default


number = crc32(request.encode())
name = f"user_{number % 100_000:05}"
country, age = asked(rf"\b({'|'.join(phones)})\b", "US"), int(asked(r"aged (\d+)", "30"))
user = {
    "username": name,
    "email": f"{name}@example.com",
    "country": country,
    "phone": f"{phones[country]}{number % 100:02}",
    "age": age,
    "plan": asked(r"\b(free|pro|business)\b", "free") if age >= 18 else "free",
    "accepted_terms": True,
}
if age < 18:
    user["guardian_email"] = f"guardian_of_{name}@example.com"
if user["plan"] == "business":
    user["company"] = f"Example Company {number % 1000}"
print(json.dumps(user))
