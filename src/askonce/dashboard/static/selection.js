// The ticks of each list. They outlast a turn of the page, a visit to another list and a reload.
import { keep, recall } from "./kept.js";

// By search. `ids` has the answer that was `seen` at each tick; with `all`, they are the entries left out.
const lists = recall("ticks") ?? {};
const MOST_LISTS = 20;

/** For the server to say which of them a list still holds. */
export const tickedIds = () => Object.values(lists).flatMap(({ ids }) => Object.keys(ids));

/** What was just corrected is no longer what the reader meant to delete, in any list. */
export function untick(corrected) {
  for (const { all, ids } of Object.values(lists)) {
    for (const id of corrected) all ? (ids[id] = "") : delete ids[id];
  }
  keep("ticks", lists);
}

/** A tick lapses when its entry leaves the list or gets another answer. `held` has those that are in the list. */
export function selectionOf(search, { total, held }) {
  const name = JSON.stringify(search);
  let { all, ids } = lists[name] ?? { all: false, ids: {} };
  if (!all) ids = Object.fromEntries(Object.entries(ids).filter(([id, seen]) => held[id] === seen));
  const listed = () => Object.keys(ids).filter((id) => id in held);
  function save() {
    delete lists[name];
    if (all || Object.keys(ids).length) lists[name] = { all, ids };
    for (const old of Object.keys(lists).slice(0, -MOST_LISTS)) delete lists[old];
    keep("ticks", lists);
  }
  save();
  return {
    has: (id) => all !== id in ids,
    count: () => (all ? total - listed().length : listed().length),
    order: () => (all ? { search, except: Object.keys(ids) } : { ids: listed() }),
    toggle({ id, seen }) {
      if (id in ids) delete ids[id];
      else ids[id] = held[id] = seen;
      save();
    },
    setAll(ticked) {
      [all, ids] = [ticked, {}];
      save();
    },
  };
}
