"""Rows to cases."""

from typing import Any

from steelyard.core.errors import BadInput
from steelyard.core.values import Case, derived_id


def to_case(row: dict[str, Any], columns: dict[str, str], place: str) -> Case:
    row = dict(row)
    id, input, context, expected, slice, critical, metadata = (
        row.pop(columns.get(field, field), None) for field in Case.__struct_fields__
    )
    if input is None:
        raise BadInput(f"{place}: this case has no input.")
    id = derived_id(input, context) if id is None else str(id)
    return Case(id, input, context, expected, slice, bool(critical), (metadata or {}) | row)
