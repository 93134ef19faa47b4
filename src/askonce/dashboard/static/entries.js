import { changed, go, redraw } from "./address.js";
import { api } from "./api.js";
import { previewDeletion } from "./deletion.js";
import { baseUrls, button, empty, h, menu, muted, namespaceMenu, pager, show } from "./dom.js";
import { entry } from "./entry.js";
import { counted, number } from "./format.js";
import { modelName, row, STATES } from "./rows.js";
import { selectionOf, tickedIds } from "./selection.js";

const FILTERS = ["text", "namespace", "model", "tag", "state"];

export const entries = (params, id) => (id ? entry(id, `#${params.get("from") || "entries"}`) : listing(params));

async function listing(params) {
  const asked = Object.fromEntries(params);
  const found = await api("search", { ...asked, ticked: tickedIds() });
  const search = Object.fromEntries(FILTERS.map((name) => [name, asked[name]]));
  const input = h("input", {
    type: "search", value: asked.text, dir: "auto", "aria-label": "Search entries", "data-focus": !asked.page,
    placeholder: 'Words, "a phrase", a question or the start of an id',
  });
  const submit = (event) => {
    event.preventDefault();
    go(changed({ text: input.value.trim(), near: "" }));
  };
  return [
    h("form", { class: "row", submit }, input, h("button", { class: "primary" }, "Search")),
    h("div", { class: "row filters" },
      namespaceMenu(found.namespaces),
      menu("model", "Model", "All models", found.models.map((each) => [each, modelName(each)])),
      menu("tag", "Tag", "All tags", found.tags),
      menu("state", "State", "All states", Object.entries(STATES))),
    found.note && muted(found.note),
    found.total || found.near.length ? results(found, search) : nothing(FILTERS.some((name) => asked[name])),
  ];
}

const nothing = (narrowed) =>
  narrowed
    ? empty("Nothing matches", muted("Try other words or filters."), h("a", { href: "#entries" }, "Show all entries"))
    : empty("The cache is empty", muted("Point your client here, and its answers are stored."), baseUrls());

function results(found, search) {
  const bar = h("div", { class: "row spread selection" });
  const { total, near, moreNear } = found;
  const byWords = selectionOf(search, found);
  // Matches by meaning fade into unrelated ones, so only those that are shown can be chosen.
  const byMeaning = selectionOf({ near: search }, { held: Object.fromEntries(near.map(({ id, seen }) => [id, seen])) });
  const ticks = [];
  const updating = (action) => () => {
    action();
    update();
  };
  const list = (entries, selection) => h("div", { class: "list" }, entries.map((each) => {
    const box = h("input", { type: "checkbox", "aria-label": "Select", change: updating(() => selection.toggle(each)) });
    ticks.push(() => (box.checked = selection.has(each.id)));
    return h("div", { class: "choice" }, h("label", {}, box), row(each));
  }));
  const selectNone = () => [byWords, byMeaning].forEach((each) => each.setAll(false));
  const selectNear = () => near.filter(({ id }) => !byMeaning.has(id)).forEach(byMeaning.toggle);
  const remove = () => {
    const order = byWords.order();
    return previewDeletion({ ...order, ids: [...(order.ids ?? []), ...byMeaning.order().ids] }, () => {
      selectNone();
      redraw();
    });
  };
  function update() {
    const count = byWords.count() + byMeaning.count();
    ticks.forEach((tick) => tick());
    show(bar,
      h("strong", {}, counted(total, "entry", "entries"),
        near.length > 0 && ` by words, ${moreNear ? "over " : ""}${number(near.length)} by meaning`,
        count > 0 && `, ${number(count)} selected`),
      h("div", { class: "row" },
        byWords.count() < total &&
          button(`Select all ${number(total)}${near.length ? " by words" : ""}`, updating(() => byWords.setAll(true))),
        byMeaning.count() < near.length && button(`Select the ${number(near.length)} by meaning`, updating(selectNear)),
        count > 0 && [button("Select none", updating(selectNone)), button("Delete…", remove, "danger")]));
  }
  const lists = h("div", { class: "matches" },
    total > 0 && h("section", { class: "stack by-words" },
      near.length > 0 && h("h3", {}, "With these words"), list(found.entries, byWords), pager(found)),
    near.length > 0 && h("section", { class: "stack by-meaning" },
      h("h3", {}, "By meaning, the nearest first"), list(near, byMeaning),
      moreNear && h("a", { href: changed({ near: moreNear, page: found.page > 1 && found.page }) }, "Show more by meaning")));
  update();
  return [bar, lists];
}
