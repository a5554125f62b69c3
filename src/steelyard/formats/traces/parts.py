"""The types that APIs and instrumentors give to the parts of a conversation, and tools' names."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
"""Of the application's own tools."""
HOSTED = ("_call", "_tool_use", "mcp_approval_request")
"""The endings of any other call: of a tool that a provider defines, or runs itself."""
NAMED_BY_TYPE = tuple(
    f"{name}_call" for name in ("web_search", "file_search", "code_interpreter", "computer")
)
"""OpenInference gives these of OpenAI's own tools their type as a name."""
NAMELESS = (
    *NAMED_BY_TYPE,
    *(f"{name}_call" for name in ("apply_patch", "clock", "image_generation", "local_shell")),
    *(f"{name}_call" for name in ("shell", "tool_search", "video_metadata", "video_read")),
)
"""Calls of OpenAI's own tools, whose type is their only name."""
MCP_SERVER = "mcp_server"
"""Begins the name that pydantic-ai gives to each call that a provider makes on an MCP server."""
REASONING = ("reasoning", "thinking", "redacted_thinking")
LISTING = "mcp_list_tools"
NO_CALL = (
    LISTING,
    "additional_tools",
    "compaction",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "mcp_approval_response",
    "mcp_tool_listing",
    "program",  # each tool that it calls has an item of its own
    "program_output",
    "reasoning_deadline",
)
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "tool_search_output")


def named(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def is_result(kind: object) -> bool:
    return kind in _RESULTS or (isinstance(kind, str) and kind.endswith("_call_output"))
