"""The common units of measure, each under all its spellings."""

import re
from itertools import product

_SPELLINGS = """
    mm millimeter millimetre | cm centimeter centimetre | m meter metre | km kilometer kilometre
    | in inch inches | ft foot feet | yd yard | mi mile
    | mg milligram | g gram | kg kilogram | oz ounce | lb pound | ton tonne
    | ml milliliter millilitre | l liter litre | gal gallon
    | ms millisecond | s sec second | min minute | h hr hour | day | week | month | year
    | cent | dollar | euro | deg degree | rad radian
"""
_UNITS = {name: names[0] for names in map(str.split, _SPELLINGS.split("|")) for name in names}
_POWERS = {"square": "²", "sq": "²", "cubic": "³", "2": "²", "3": "³", "²": "²", "³": "³"}
_SPACING = r"(?: \\[,; )] | [ ~$] | \\(?:text\w*|mbox|mathrm)\s?\{ )"
_AFTER_NUMBER = re.compile(
    rf"""
    [\d}}] {_SPACING}{{1,6}} (?: (?P<word> square|sq|cubic) \.?\s )?
    (?P<unit> [A-Za-z]+ ) (?![A-Za-z\d]) (?!\ (?!per\b)[a-z])
    (?: [ }}$]{{0,3}} \^?\{{? (?P<power> [²³] | (?<=[\^{{])[23] ) )?
    (?: [ }}]{{0,3}} {_SPACING}{{0,2}} (?:/|per\ ) {_SPACING}{{0,2}} (?P<per> [A-Za-z]+ ) )?
    """,
    re.VERBOSE,
)


def units(answer: str) -> set[str]:
    """Those that end a quantity, such as cm² or km/h. "5 in total" has none."""
    return set(filter(None, map(_spelled, _AFTER_NUMBER.finditer(answer))))


def leading_unit(after_box: str) -> set[str]:
    """The one that a box is followed by, if any."""
    found = _AFTER_NUMBER.match("}" + after_box)
    return units(found[0]) if found else set()


def differ(wanted: set[str], used: set[str]) -> bool:
    """A rate may be given without what it is counted per: dollars, for dollars per hour."""
    pairs = (sorted(pair, key=len) for pair in product(wanted, used))
    agree = any(short in (long, long.partition("/")[0]) for short, long in pairs)
    return bool(wanted and used) and not agree


def _spelled(found: re.Match[str]) -> str | None:
    unit, per = (_known(found[part] or "") for part in ("unit", "per"))
    power = _POWERS.get(found["word"] or found["power"], "")
    return unit and f"{unit}{power}{f'/{per}' if per else ''}"


def _known(word: str) -> str | None:
    return _UNITS.get(word.lower()) or _UNITS.get(word.lower().removesuffix("s"))
