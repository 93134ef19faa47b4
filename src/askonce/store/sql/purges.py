"""Deleting on request. A purge is one transaction, unless the disk is too full for that.

Other processes serve the entries until it commits. So it notes its time last, and the history of those hits is dropped.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set

from askonce.core.errors import StoreError
from askonce.core.keys import OwnerFilter, key_id
from askonce.store.records import Selector, Spared
from askonce.store.sql import entries, invalidation, journal, quotes, verdicts, withdrawals
from askonce.store.sql.dialect import Connection
from askonce.store.sql.transactions import Transactions

# Deletes at most so many things, or all for 0. Returns the ids of the entries among them, and whether that was all.
Step = Callable[[Connection, int], tuple[list[str], bool]]


class Purges(Transactions, ABC):
    """The part of a store that deletes."""

    def invalidate(
        self,
        owners: OwnerFilter,
        selector: Selector,
        cascade: bool,
        dry_run: bool,
        also: Sequence[Selector] = (),
        spare: Spared = "nothing",
    ) -> list[str]:
        """`also` narrows it to the entries that fit these selectors too.

        Every deletion takes the entries' text out of the journal and the verdicts, but for what it is told to `spare`.
        """

        def find(connection: Connection) -> list[str]:
            return invalidation.find(connection, owners, selector, cascade, also)

        def step(connection: Connection, most: int) -> tuple[list[str], bool]:
            invalidation.record(connection, owners, [selector])
            removed, done = _delete(connection, find(connection), most, spare)
            if done and selector.by == "id" and spare == "nothing" and not (also or selector.value in key_ids(removed)):
                quotes.delete_of_key(connection, owners, selector.value)
            elif done and selector.by in ("tag", "model") and spare == "nothing":
                quotes.delete_selected(connection, owners, [selector, *also])
            withdrawals.record(connection, owners, [] if also else [selector], removed, self._clock())
            return removed, done

        return key_ids(self._preview(find) if dry_run else self._purge(step))

    def invalidate_ids(
        self,
        owners: OwnerFilter,
        ids: Sequence[str],
        cascade: bool,
        dry_run: bool,
        holds: Callable[[list[str]], object] | None = None,
        only: Set[str] | None = None,
    ) -> list[str]:
        """The journal's and the verdicts' texts that `holds` accepts go too, entry or not. Keys outside `only` stay."""

        def find(connection: Connection) -> list[str]:
            connection.allow_long_transaction()
            found = invalidation.find_keys(connection, owners, ids, cascade)
            return [id for id in found if only is None or key_id(id) in only]

        def step(connection: Connection, most: int) -> tuple[list[str], bool]:
            removed, done = _delete(connection, find(connection), most)
            if done and holds:
                quotes.delete_holding(connection, owners, holds)
                done = connection.purge_words(most)
            withdrawals.record(connection, owners, (), removed, self._clock())
            return removed, done

        return key_ids(self._preview(find) if dry_run else self._purge(step))

    def void_under_way(self, owners: OwnerFilter, selector: Selector) -> None:
        """The selected answers that are being computed, or are waiting to be written, will not be stored."""

        def step(connection: Connection, most: int) -> tuple[list[str], bool]:
            invalidation.record(connection, owners, [selector])
            return [], True

        self._purge(step)

    def erase(self, owners: OwnerFilter, tag: str, hashes: Sequence[str], dry_run: bool) -> list[str]:
        """Remove from the disk all that has an end user's tag, or an owner with one of their hashes.

        Raises StoreError, after deleting, if a reader keeps the text in the files.
        """
        selector = Selector("tag", tag)
        condition, arguments = entries.where(owners)
        theirs, each_hash = f"WHERE {condition} AND principal LIKE ?", [(*arguments, f"%{each}%") for each in hashes]

        def find(connection: Connection) -> list[str]:
            # An imported recording's tags were made with another store's secret.
            owned = (id for each in each_hash for (id,) in connection.execute(f"SELECT id FROM entries {theirs}", each))
            return list(dict.fromkeys([*owned, *invalidation.find(connection, owners, selector, True)]))

        def step(connection: Connection, most: int) -> tuple[list[str], bool]:
            invalidation.record(connection, owners, [selector])
            if not journal.erase(connection, owners, tag, most):
                return [], False
            connection.executemany(f"DELETE FROM rejections {theirs}", each_hash)
            verdicts.erase(connection, owners, tag)
            removed, done = _delete(connection, find(connection), most)
            done = done and connection.purge_words(most)
            withdrawals.record(connection, owners, [selector], removed, self._clock())
            journal.note_erasure(connection, owners, tag, self._clock())
            return removed, done

        removed = self._preview(find) if dry_run else self._purge(step)
        if not (dry_run or self._reclaim(bool(removed))):
            raise StoreError(
                "the erasure is not finished: the user's entries are no longer served, but their text stays "
                "in the store's files while another program is reading them. Close that program, and erase again"
            )
        return key_ids(removed)

    def clear(self, owners: OwnerFilter) -> int:
        """Delete all of these owners' entries and reclaim the disk space."""

        def step(connection: Connection, most: int) -> tuple[list[str], bool]:
            connection.allow_long_transaction()
            invalidation.record(connection, owners, [Selector("all")])
            if not journal.erase(connection, owners, None, most):
                return [], False
            ids = entries.select_ids(connection, owners, Selector("all"))
            if connection.execute("SELECT count(*) FROM entries").fetchone() == (len(part := ids[-most:]),):
                entries.remove_all(connection)
            elif len(removed := entries.remove(connection, part)) < len(ids) or not connection.purge_words(most):
                return removed, False
            condition, arguments = entries.where(owners)
            connection.execute(f"DELETE FROM rejections WHERE {condition}", arguments)
            verdicts.erase(connection, owners)
            done = withdrawals.forget(connection, owners, most)
            journal.note_erasure(connection, owners, None, self._clock())
            return ids, done

        removed = self._purge(step)
        self._reclaim(True)
        return len(removed)

    def _preview(self, find: Callable[[Connection], list[str]]) -> list[str]:
        self._buffer.flush(wait=0)  # for the tags that hits have added
        with self._database.reading() as connection:
            return find(connection)

    def _purge(self, step: Step) -> list[str]:
        with self._writing(adds=False) as connection:
            return step(connection, 0)[0]

    @abstractmethod
    def _reclaim(self, entries_deleted: bool) -> bool:
        """Give back the space of what was deleted. False if a reader is known to keep it in the files."""


def _delete(connection: Connection, ids: list[str], most: int, spare: Spared = "nothing") -> tuple[list[str], bool]:
    """Descendants are found last and go first, so that the next step can still find the rest of them."""
    return invalidation.delete(connection, part := ids[-most:], spare), len(part) == len(ids)


def key_ids(version_ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(key_id, version_ids)))
