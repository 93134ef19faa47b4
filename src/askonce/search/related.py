"""Walking the graph outwards from an entry."""

from askonce.core.errors import InvalidInputError
from askonce.core.keys import OwnerFilter
from askonce.core.reports import Related
from askonce.engine.engine import Engine

MAX_DEPTH = 5


def related(
    engine: Engine, owners: OwnerFilter, id: str, relation: str | None, depth: int, limit: int
) -> list[Related]:
    """Nearest first, then by weight. Entries that cannot be served are walked through, unlisted."""
    if (start := engine.within(owners, id)) is None:
        raise InvalidInputError(f"no entry has the id {id!r}")
    found: list[Related] = []
    seen, frontier = {start.version_id}, [start.version_id]
    for level in range(1, depth + 1):
        edges = [edge for node in frontier for edge in engine.store.edges(node) if relation in (None, edge.relation)]
        frontier = []
        for edge in sorted(
            edges, key=lambda edge: (edge.relation != "derived-from", edge.relation == "similar", -edge.weight)
        ):
            if edge.id in seen:
                continue
            seen.add(edge.id)
            frontier.append(edge.id)
            if (entry := engine.servable(owners, edge.id)) and entry.version_id == edge.id:
                found.append(Related(entry, edge.relation, edge.direction, edge.weight, level))
                if len(found) == limit:
                    return found
    return found
