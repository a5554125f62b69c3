"""Model details learned from replies, such as which model is served under a name.

They are committed with that call, since a resumed run may never call the model again.
"""

from typing import Any

import msgspec

from steelyard.core.plugins import Plugin
from steelyard.core.values import digest
from steelyard.engine.prepared import PreparedExperiment
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.db.writer import Writer
from steelyard.store.runs import evidence
from steelyard.store.runs.runs import RunInfo


class Learned:
    def __init__(self, prepared: PreparedExperiment, run: RunInfo, writer: Writer) -> None:
        self._run, self._writer, self._secrets = run, writer, prepared.host.secrets
        self._known = {
            id(plugin): (name, models)
            for name, plugin in prepared.plugins.items()
            if (models := plugin.models())
        }

    def note(self, plugin: Plugin) -> None:
        """Call it after each of the plugin's calls."""
        if not (known := self._known.get(id(plugin))):
            return
        (name, before), now = known, plugin.models()
        if now == before:
            return
        self._known[id(plugin)] = name, now
        for place, model in enumerate(now):
            if model not in before[place : place + 1]:
                body = self._secrets.scrub_json(encode(model))
                self._writer.add(evidence.REPLAYS, (_key(self._run, name, place), body), len(body))


def on_record(db: Database, run: RunInfo, prepared: PreparedExperiment) -> dict[str, Any]:
    """As `PreparedExperiment.on_record`, with each model as it last answered, across resumes."""

    def last(name: str, place: int, model: Any) -> Any:
        body = evidence.replay(db, _key(run, name, place))
        return msgspec.json.decode(body) if body else model

    found = prepared.on_record()
    models = {
        name: [last(name, *one) for one in enumerate(own)] for name, own in found["models"].items()
    }
    return found | {"models": models}


def _key(run: RunInfo, name: str, place: int) -> bytes:
    return bytes.fromhex(digest(("model", run.id, name, place), 32))
