"""Arguments in a query: text as it is, a list as its name repeated, and all else as JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import inspect

from steelyard.core.errors import BadInput
from steelyard.service.usecases import Parameter


def written(parameter: Parameter | None, value: Any) -> list[str]:
    info = _info(parameter)
    if (item := _item(info)) and isinstance(value, list | tuple):
        return [_write(item, one) for one in value]
    return [_write(info, value)]


def read(parameter: Parameter | None, texts: Sequence[str]) -> Any:
    info = _info(parameter)
    if item := _item(info):
        return [_read(item, text) for text in texts]
    if parameter and len(texts) > 1:
        raise BadInput(f"{parameter.name} is given {len(texts)} times. Give it once.")
    return _read(info, texts[0])


def _info(parameter: Parameter | None) -> inspect.Type:
    return inspect.type_info(parameter.type) if parameter and parameter.type else inspect.AnyType()


def _options(info: inspect.Type) -> Sequence[inspect.Type]:
    return info.types if isinstance(info, inspect.UnionType) else [info]


def _item(info: inspect.Type) -> inspect.Type | None:
    for one in _options(info):
        if isinstance(one, inspect.CollectionType):
            return one.item_type
        if isinstance(one, inspect.TupleType):
            return one.item_types[0]
    return None


def _is_text(info: inspect.Type) -> bool:
    kinds = inspect.StrType | inspect.LiteralType | inspect.DateType | inspect.DateTimeType
    return any(isinstance(one, kinds) for one in _options(info))


def _write(info: inspect.Type, value: Any) -> str:
    plain = msgspec.to_builtins(value)
    as_it_is = isinstance(plain, str) and _is_text(info)
    return plain if as_it_is else msgspec.json.encode(plain).decode()


def _read(info: inspect.Type, text: str) -> Any:
    try:
        return text if _is_text(info) else msgspec.json.decode(text)
    except (msgspec.MsgspecError, RecursionError):
        return text  # the use case's own check says what it should be
