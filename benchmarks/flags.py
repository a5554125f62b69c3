"""How often `rubric flags` flags a scripted world. It prints the table of docs/benchmarks.md.

python benchmarks/flags.py
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from unseen_reasons import TRANSLATIONS, TUTORING

from tests.judges.test_rubrics_flags import DOMAINS, flagged, world

SEEDS = range(1000, 1100)
WORLDS = {
    "A rubric fault fails 30% in all five domains": {"where": DOMAINS},
    "A real fault fails 60% in one domain": {"where": DOMAINS[:1], "share": 0.6},
    "A real fault fails 30% in two domains": {"where": DOMAINS[:2]},
    "Five causes together fail 20% everywhere": {"where": (), "noise": 0.2},
    "Five causes together fail 30% everywhere": {"where": (), "noise": 0.3},
}


def share(causes, options):
    """A rubric fault counts only if the flag's examples are mostly of it."""
    return fmean(
        flagged(
            (world(seed, cause, causes=causes, **options) for seed in SEEDS),
            cause if options["where"] == DOMAINS else None,
        )
        for cause in causes
    )


if __name__ == "__main__":
    for name, options in WORLDS.items():
        shares = (f"{share(causes, options):.1%}" for causes in (TRANSLATIONS, TUTORING))
        print("|", " | ".join([name, *shares]), "|")
