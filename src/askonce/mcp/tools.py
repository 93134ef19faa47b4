"""The tools. Their docstrings are what a model reads to decide when to call each."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, cast

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BeforeValidator, Field

from askonce.cache import Cache
from askonce.core import shapes, validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.results import Lookup, Relation
from askonce.core.text import well_formed
from askonce.engine import outdated
from askonce.engine.engine import NO_ENTRY
from askonce.mcp import callers, replies
from askonce.mcp.replies import DEFAULT_MODEL, MAX_TEXT_CHARS, drop_large_fields, fit_to_budget
from askonce.rules.keep import veto
from askonce.rules.request import WriteOptions
from askonce.search import duplicates
from askonce.store.sources.sessions import current_agent

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
# Storing is destructive too: it replaces the key's answer and what was derived from it.
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False)

_OMITTED: Any = object()

# The hooks miss searches, the shell and the web. The files that they saw can withhold an entry, but not vouch for it.
_GUESSED = "guessed-sources"
_NAME_SOURCES = "It has no sources, so it is unchecked. If it is about code, store it again with sources."
_CONFIRM_OWN = (
    "It is outdated. If you made these changes yourself and it describes the result, call cache_confirm with "
    "this readAt and the same sources. Otherwise read them first."
)


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _optional(description: str | None, **schema: Any) -> Any:
    """An argument whose absence, unlike null, leaves the choice to the cache's settings."""
    return Field(default_factory=lambda: _OMITTED, description=description, json_schema_extra=schema)


# Numbers sent as text are taken, as some hosts send them so; true is not taken for 1.
Number = Annotated[float, BeforeValidator(_reject_bool)]
Count = Annotated[int, BeforeValidator(_reject_bool)]
Model = Annotated[str, _optional(None)]
Params = dict[str, Any] | None
Names = list[str] | None

_COMPACT_TOP_K, _COMPACT_TEXT_CHARS = 2, 8000


def add_tools(server: MCPServer[Any], cache: Callable[[], Cache], remote: bool = False, compact: bool = False) -> None:
    """`cache` returns the current caller's cache. With `remote`, the server's files and the whole store are hidden."""

    def shown(entry: Entry) -> replies.Entry:
        reply = cast(replies.Entry, shapes.entry_json(entry))
        names = [] if _GUESSED in entry.tags else outdated.source_names(cache().internal.engine, entry)
        reply["sources"] = replies.first_names(names)
        return reply

    @server.tool(annotations=READS)
    def cache_get(*, prompt: str, model: Model, params: Params = None) -> replies.Got:
        """The answer stored for exactly this prompt."""
        found = _look_up(cache(), model, prompt, params, "exact", None)
        if found.entry is not None and found.kind == "exact":
            return {"hit": True, "freshness": found.entry.freshness, "entry": shown(found.entry)}
        return {"hit": False} if found.reason == NO_ENTRY else {"hit": False, "reason": well_formed(found.reason)}

    @server.tool(annotations=READS)
    def cache_lookup(
        *,
        prompt: str,
        model: Model,
        params: Params = None,
        profile: str | None = None,
        threshold: Number | None = None,
    ) -> replies.Looked:
        """Call before an expensive prompt: the answer stored for it, in any wording."""
        found = _look_up(cache(), model, prompt, params, profile, threshold)
        reply: replies.Looked = shapes.lookup_json(found)
        if found.entry:
            reply["entry"] = shown(found.entry)
        elif not remote:
            reply["readAt"] = replies.read_at()
        return reply

    @server.tool(annotations=WRITES)
    def cache_reject(id: str, prompt: str) -> replies.Rejected:
        """Report that an entry did not answer your prompt. Given its own prompt, it is deleted."""
        cache().reject(id, prompt)
        return {"rejected": id}

    @server.tool(annotations=WRITES)
    def cache_set(
        *,
        prompt: Annotated[str, Field(description="A question that stands alone")],
        response: str,
        model: Model,
        params: Params = None,
        ttl_seconds: Annotated[Number | None, _optional("Default: a day, or forever with sources. null: forever")],
        stale_while_revalidate_seconds: Annotated[Number, _optional(None, default=0)],
        tags: Names = None,
        derived_from: Annotated[Names, Field(description="Ids of entries you built on")] = None,
        sources: Annotated[
            Names, Field(description="All it rests on: path::Class.method, path:10-40, a file, folder or glob")
        ] = None,
        read_at: Annotated[Number | None, Field(description="readAt of your query")] = None,
        replaces: Annotated[Names, Field(description="Ids of wrong entries to delete")] = None,
    ) -> replies.Stored:
        """Store the result of costly work. Never secrets, live data, file reads or greps. Names any `duplicates`."""
        client, named = cache().internal, DEFAULT_MODEL if model is _OMITTED else model
        if refusal := veto(prompt, response, client.engine.settings):
            raise InvalidInputError(f"nothing was stored: {refusal}")
        options: WriteOptions = {"tags": tags or (), "derived_from": derived_from or (), "sources": sources or ()}
        agent, settings = current_agent.get(), client.engine.settings
        if agent and not sources and (guessed := callers.files_seen(agent, settings.project)):
            options |= {"sources": guessed, "tags": [*(tags or ()), _GUESSED], "ttl": settings.profile().ttl}
        if ttl_seconds is not _OMITTED:
            options["ttl"] = ttl_seconds
        if stale_while_revalidate_seconds is not _OMITTED:
            options["stale_while_revalidate"] = stale_while_revalidate_seconds
        stored = cache().set(named, prompt, response, params, read_at=read_at, replaces=replaces or (), **options)
        reply: replies.Stored = shapes.camel_cased(stored)
        if alike := duplicates.near_duplicates(client.engine, client.key(named, prompt, params)):
            reply["duplicates"] = [replies.brief(each.id, each.prompt) for each in alike]
        if agent and agent.hooked and not (sources or derived_from):
            reply["next"] = _NAME_SOURCES
        if remote:
            reply["evicted"] = 0  # it would count other namespaces' entries
        elif changed := outdated.closest(client.engine, client.owners(None), stored.id):
            reply["changes"] = replies.first_names(list(map(str, changed[1])))
            reply["readAt"], reply["next"] = replies.read_at(), _CONFIRM_OWN
        return reply

    @server.tool(annotations=READS)
    def cache_query(
        text: str = "",
        top_k: Count = _COMPACT_TOP_K if compact else 5,
        min_similarity: Number = 0.3,
        file: Annotated[str | None, Field(description="Only entries made from this path")] = None,
    ) -> replies.Queried:
        """Call before analysing code or researching, with your question or error message. Check a match, even with
        `answers`; others often answer too. `outdated` entries rest on changed code: check one with cache_read."""
        if not text and file is None:
            raise InvalidInputError("give text, file or both")
        matches, changed = cache().internal.query(text, top_k, min_similarity, file, None, with_outdated=not remote)
        shaped = fit_to_budget(matches, shapes.camel_cased, _COMPACT_TEXT_CHARS if compact else MAX_TEXT_CHARS)
        reply: replies.Queried = {"matches": shaped}
        for each, match in zip(shaped, matches, strict=False):
            each["sources"] = [] if _GUESSED in match.entry.tags else replies.first_names(each["sources"])
        if omitted := len(matches) - len(shaped):
            reply["omitted"] = omitted
        if changed:
            reply["outdated"] = list(map(replies.outdated_brief, changed))
        if not remote:
            reply["readAt"] = replies.read_at()
        return reply

    @server.tool(annotations=READS)
    def cache_related(id: str, relation: Relation | None = None, depth: Count = 1, limit: Count = 20) -> replies.Linked:
        """Entries similar to this one or whose answers agree, or its parents and children."""
        related = cache().related(id, relation, depth, limit)
        reply: replies.Linked = {"related": fit_to_budget(related, shapes.camel_cased, MAX_TEXT_CHARS)}
        if omitted := len(related) - len(reply["related"]):
            reply["omitted"] = omitted
        return reply

    @server.tool(annotations=READS)
    def cache_read(id: str, diff: bool = False) -> replies.Entry:
        """One whole entry. With diff, an outdated one too, and how its sources changed."""
        client = cache().internal
        if entry := cache().entry(id):
            return shown(entry)
        read_at = replies.read_at()
        changed = None if remote else outdated.closest(client.engine, client.owners(None), validation.name("id", id))
        if changed is None:
            raise InvalidInputError(f"no entry {id!r} can be served: it is unknown, expired, or its sources changed")
        entry, changes = changed
        if not diff:
            raise InvalidInputError(f"no entry {id!r} can be served: its sources changed. Read it with diff: true")
        return {
            **shown(entry),
            "fresh": False,
            "changes": replies.first_names(list(map(str, changes))),
            "diff": well_formed(outdated.diff(client.engine, changes)),
            "readAt": read_at,
        }

    if not remote:

        @server.tool(annotations=WRITES)
        def cache_confirm(id: str, sources: Names = None, read_at: Number | None = None) -> replies.Confirmed:
            """Make an outdated entry current, once its diff shows that it still holds. Give sources if they moved."""
            return {"confirmed": cache().confirm(id, sources=sources or None, read_at=read_at).id}

    @server.tool(annotations=WRITES)
    def cache_invalidate(
        id: str | None = None, cascade: bool = False, tag: str | None = None, model: str | None = None
    ) -> replies.Deleted:
        """Delete wrong answers, by one of id, tag and model. With cascade, all derived from them too."""
        return {"deleted": cache().invalidate(id, cascade, tag=tag, model=model)}

    @server.tool(annotations=READS)
    def cache_stats() -> shapes.StatsJson:
        """Size and use of the cache. tokensServed is not a saving where redoing was cheap."""
        stats = shapes.stats_json(cache().stats())
        stats["topEntries"] = [drop_large_fields(entry) for entry in stats["topEntries"]]
        if remote:
            stats["store"] = ""
        return stats


def _look_up(
    cache: Cache, model: str, prompt: str, params: Params, profile: str | None, threshold: float | None
) -> Lookup:
    """Without a model, any model's answer will do. With one, a miss says if another model has an answer."""
    client, any_model = cache.internal, model is _OMITTED
    key = client.key(DEFAULT_MODEL if any_model else model, prompt, params)
    find_other = partial(duplicates.under_other_model, client.engine, key, client.profile(profile, threshold))
    other = find_other() if any_model and not client.engine.exact(key).hit else None
    found = cache.lookup(other.model if other else key.model, prompt, params, profile=profile, threshold=threshold)
    if not (found.hit or any_model) and (other := find_other()):
        found.reason += f"; entry {other.id} answers it, but under the model {other.model!r}"
    return found
