"""Patterns of paths, with slashes."""

import posixpath
from fnmatch import fnmatchcase


def matches(path: str, pattern: str) -> bool:
    """A folder stands for all that is in it, `*` goes past slashes, and `**/` may be nothing."""
    pattern = posixpath.normpath(pattern)
    forms = {pattern, pattern.replace("**/", "")}
    return any(fnmatchcase(path, form) or fnmatchcase(path, f"{form}/*") for form in forms)
