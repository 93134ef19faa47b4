"""Responses that name earlier ones. The provider remembers those with the values of the run that recorded them."""

import secrets

from askonce.providers.base import Json
from askonce.providers.openai import responses_state as state


class Chains:
    """The responses of one run."""

    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}  # by the id of the response that ended each
        self._items: dict[str, Json] = {}
        self._replayed: set[str] = set()

    def written_out(self, request: Json) -> tuple[Json, bool]:
        """The request with all that it names, and whether the provider too must get it so."""
        previous, named = str(request.get(state.PREVIOUS)), state.referred_ids(request)
        whole = state.with_items(request, self._items) if named else request
        whole = state.continued(whole, self._conversations.get(previous, ()))
        return whole, not self._replayed.isdisjoint((previous, *named))

    def note(self, request: Json, reply: Json, replayed: bool) -> str:
        """The id for the reply: its own, unless that already ends another conversation."""
        id, items = str(reply.get("id")), [*state.items_of(request), *state.as_input(reply.get("output") or ())]
        # Of a conversation that began outside this run, only the provider has the start.
        if state.is_kept(request) and not any(map(request.get, (state.PREVIOUS, "conversation", "prompt"))):
            if replayed and self._conversations.get(id, items) != items:
                id += state.OWN_MARK + secrets.token_hex(6)
            own = {str(item.get("id")): item for item in reply.get("output") or ()}
            self._conversations[id] = items
            self._items |= own
            self._replayed.update((id, *own) if replayed else ())
        return id
