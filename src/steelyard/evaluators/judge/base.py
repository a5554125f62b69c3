"""What every model judge has: one model or a panel, and the part of the output that it judges."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from steelyard.clients.models.chat import Chat, Model
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import Abstain, Case, Output, Score, canonical
from steelyard.evaluators.check import Malformed, PartCheck


class ModelJudge(Evaluator, kw_only=True):
    """A subclass writes `prepare_judge` and `judge`, and calls `select` if it has a `path`."""

    model: str | Model | None = None
    """As in openai:MODEL or anthropic:MODEL."""
    panel: Annotated[list[str | Model], Meta(min_length=1)] | None = field(
        default=None, name="models"
    )
    """A panel, in place of one model. Opposite verdicts go to a person."""

    steady = False
    is_model = True
    paid = True

    def prepare(self, host: Host) -> None:
        if self.panel and self.model is None:
            self._prepare_panel(host, self.panel)
        elif self.model is not None and not self.panel:
            self._prepare_member(host, self.model, "model")
        else:
            message = 'a judge needs `model`, such as "openai:MODEL", or `models` for a panel'
            if self.panel:
                raise BadInput(f"{message}, but not both.", "models")
            raise BadInput(f"{message}.", "model")

    def prepare_judge(self, host: Host) -> None:
        """Called once for each model."""
        raise NotImplementedError

    def select(self, path: str | None) -> None:
        """Judge only this part of each output."""
        if path is not None:
            self._part: PartCheck | None = PartCheck(path=path, allow_fence=True)
            self._part.prepare(self._host)

    def voices(self) -> Sequence["ModelJudge"]:
        return self._members or (self,)

    def models(self) -> list[dict[str, Any]]:
        return [voice._chat.settings() for voice in self.voices()]

    async def __call__(self, case: Case, output: Output) -> Score | Abstain:
        try:
            answer = self._part.part(output) if self._part else output.value
            return await self.judge(case, output, answer)
        except Malformed as malformed:
            # The engine flips a negated verdict, and garbage must not pass by that.
            return Score(self.negate, malformed.reason, malformed.failure)

    async def judge(self, case: Case, output: Output, answer: Any) -> Score | Abstain:
        """`answer` is the output's value, or the selected part of it."""
        raise NotImplementedError

    def _prepare_panel(self, host: Host, panel: list[str | Model]) -> None:
        members = [replace(self, model=model, panel=None) for model in panel]
        seen = set()
        for index, (member, model) in enumerate(zip(members, panel, strict=True)):
            try:
                member._prepare_member(host, model, "models")
            except BadInput as error:
                if error.option[:1] == ("models",):
                    error.option = ("models", index, *error.option[1:])
                raise
            seen.add(canonical(member._chat.identity()))
            if len(seen) <= index:
                message = "this model is on the panel twice. To ask it again, set `repeats`."
                raise BadInput(message, ("models", index))
        vars(self).update(vars(members[0]))
        self.scale, self.threshold = members[0].scale, members[0].threshold
        self._members: list[ModelJudge] = members

    def _prepare_member(self, host: Host, model: str | Model, option: str) -> None:
        self._host, self._members, self._part = host, [], None
        self._schema: dict[str, Any] | None = None
        self.prepare_judge(host)
        self._chat = Chat(model, host, option=option)
        self._chat.usual_request = {"schema": self._schema}
