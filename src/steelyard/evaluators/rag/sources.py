"""Where a metric's passages come from. Unknown passages are an error, and never an empty list."""

from steelyard.core.errors import BadInput
from steelyard.core.values import Case, Output, ToolCall, as_text
from steelyard.evaluators.check import Malformed
from steelyard.evaluators.judge.evidence import HOW_TO_RECORD, Activity, passages
from steelyard.evaluators.shares import from_cell, tool_names
from steelyard.formats.templates import EVALUATOR_NAMES, Template, Undefined, evaluator_variables
from steelyard.formats.traces.parts import named

_UNKNOWN = (
    f"the output does not say what was retrieved. {HOW_TO_RECORD}, or name a search tool in"
    ' `tools`. If a field holds the passages, set `passages`, as in "{{ context }}".'
)


class PassageSource:
    def __init__(self, source: str | None, tools: str | list[str]) -> None:
        try:
            self._tools = tool_names(tools)
        except BadInput as error:
            raise BadInput(f"`tools` {error}", "tools") from None
        self._template = None if source is None else Template(source, EVALUATOR_NAMES, "passages")
        if self._template is None:
            return
        if self._tools:
            raise BadInput("give `passages` or `tools`, but not both.", "tools")
        if not self._template.paths or self._template.paths == {"output"}:
            message = '`passages` must name a field, such as "{{ output.sources }}".'
            raise BadInput(message, "passages")

    def check(self, case: Case) -> None:
        if self._template:
            self._template.check(evaluator_variables(case))

    def columns(self) -> set[str]:
        return self._template.columns() if self._template else set()

    def retrieved(self, case: Case, output: Output) -> list[str]:
        """In rank order. The case's context never stands in: it says nothing of the retriever."""
        if self._template:
            variables = evaluator_variables(case) | {"output": from_cell(output.value)}
            try:
                return passages(self._template.render(variables))
            except Undefined as error:
                raise Malformed(f"with this output, {error}") from None
        activity = Activity(output)
        if self._tools:
            return self._from_tools(activity)
        if activity.retrieved is None:
            activity.require_passages_recorded()
            raise BadInput(_UNKNOWN)
        return activity.retrieved

    def grounds(self, case: Case, output: Output) -> list[str]:
        """What an answer may rest on: what was retrieved or else given, and what tools said."""
        if self._template or self._tools:
            return self.retrieved(case, output)
        activity = Activity(output)
        found = activity.retrieved
        if found is None:
            activity.require_passages_recorded()
            if case.context is None and not activity.results():
                raise BadInput(_UNKNOWN)
            found = passages(case.context)
        return [*found, *map(_result, activity.results())]

    def _from_tools(self, activity: Activity) -> list[str]:
        activity.require_complete()
        if activity.tool_calls is None:
            raise BadInput("the output has no record of its tool calls. Have the target keep one.")
        found = []
        for call in activity.tool_calls:
            if named(call.name, self._tools) and call.error is None:
                if call.result is None:
                    raise BadInput(f"the trace has no result for its call of {call.name}.")
                found += passages(call.result)
        return found


def _result(call: ToolCall) -> str:
    """Without the arguments: the application wrote those, so they support nothing."""
    if call.error is not None:
        return f"The tool {call.name} failed: {call.error}"
    return f"The tool {call.name} returned: {as_text(call.result)}"
