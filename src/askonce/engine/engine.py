"""The parts that every decision works with."""

from collections.abc import Callable
from pathlib import Path

from askonce.config.settings import Settings
from askonce.core.entry import Entry
from askonce.core.keys import Reach
from askonce.engine.indexer import Indexer
from askonce.matching.matcher import Matcher
from askonce.matching.models import Models
from askonce.store.connect import open_store
from askonce.store.sources import Sources

Clock = Callable[[], float]


class Engine:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.settings, self.clock = settings, clock
        self.store = open_store(settings)
        self.sources = Sources(settings.project, Path(self.store.location))
        self.models = Models(settings)
        self.matcher = Matcher(self.models, settings)
        self.indexer = Indexer(self.store, self.models, settings, clock)

    def withheld(self, entry: Entry) -> str | None:
        """Why no route may serve this entry, if that is so."""
        if entry.freshness == "expired":
            return f"the entry has expired: it is {entry.age:.0f} s old and its ttl is {entry.ttl:g} s"
        return self.source_change(entry)

    def source_change(self, entry: Entry) -> str | None:
        return self.sources.first_change(self.store.fingerprints(entry.id)) if entry.watched else None

    def within(self, reach: Reach, id: str) -> Entry | None:
        entry = self.store.read(id, self.clock())
        return entry if entry and reach.covers(entry.owner) else None

    def servable(self, reach: Reach, id: str) -> Entry | None:
        entry = self.within(reach, id)
        return entry if entry and not self.withheld(entry) else None

    def close(self) -> None:
        self.indexer.stop()
        self.store.close()
