"""The common units of measure, each under all its spellings."""

import re

_SPELLINGS = """
    mm millimeter millimetre | cm centimeter centimetre | m meter metre | km kilometer kilometre
    | in inch inches | ft foot feet | yd yard | mi mile
    | mg milligram | g gram | kg kilogram | oz ounce | lb pound | ton tonne
    | ml milliliter millilitre | l liter litre | gal gallon
    | ms millisecond | s sec second | min minute | h hr hour | day | week | month | year
    | cent | dollar | euro | deg degree | rad radian
"""
_UNITS = {name: names[0] for names in map(str.split, _SPELLINGS.split("|")) for name in names}
_AFTER_NUMBER = re.compile(
    r"[\d}] (?: \\[,; ] | [ ~$] | \\[)] | \\(?:text\w*|mbox|mathrm)\s?\{ ){1,6}"
    r" (?: (?:square|sq\.?|cubic)\s )? ([A-Za-z]+) \b (?!\ (?!per\b)[a-z])",
    re.VERBOSE,
)


def units(answer: str) -> set[str]:
    """Those that end a quantity. "5 in total" has none."""
    words = (word.lower() for word in _AFTER_NUMBER.findall(answer))
    return {
        unit for word in words if (unit := _UNITS.get(word) or _UNITS.get(word.removesuffix("s")))
    }


def leading_unit(after_box: str) -> set[str]:
    """The one that a box is followed by, if any."""
    found = _AFTER_NUMBER.match("}" + after_box)
    return units(found[0]) if found else set()
