import { changed, go, redraw } from "./address.js";
import { api } from "./api.js";
import { previewDeletion } from "./deletion.js";
import { baseUrls, button, empty, h, menu, muted, namespaceMenu, pager, show, tabs } from "./dom.js";
import { entry } from "./entry.js";
import { counted, number } from "./format.js";
import { modelName, row, STATES } from "./rows.js";
import { selectionOf, tickedIds } from "./selection.js";

const FILTERS = ["text", "namespace", "model", "tag", "state"];

export const entries = (params, id) => (id ? entry(id, `#${params.get("from") || "entries"}`) : listing(params));

async function listing(params) {
  const asked = Object.fromEntries(params);
  const found = await api("search", { ...asked, ticked: tickedIds() });
  const search = { ...Object.fromEntries(FILTERS.map((name) => [name, asked[name]])), match: found.match };
  const input = h("input", {
    type: "search", value: asked.text, dir: "auto", "aria-label": "Search entries", "data-focus": !asked.page,
    placeholder: 'Words, "a phrase", a question or the start of an id',
  });
  const submit = (event) => {
    event.preventDefault();
    go(changed({ text: input.value.trim(), match: "" }));
  };
  const capped = found.counts.meaning === found.mostByMeaning;
  return [
    h("form", { class: "row", submit }, input, h("button", { class: "primary" }, "Search")),
    h("div", { class: "row filters" },
      namespaceMenu(found.namespaces),
      menu("model", "Model", "All models", found.models.map((each) => [each, modelName(each)])),
      menu("tag", "Tag", "All tags", found.tags),
      menu("state", "State", "All states", Object.entries(STATES))),
    found.note ? muted(found.note) : asked.text && tabs("match", {
      words: `By words (${number(found.counts.words)})`,
      meaning: `Only by meaning (${capped ? "nearest " : ""}${number(found.counts.meaning)})`,
    }, found.match),
    found.total ? results(found, search) : nothing(FILTERS.some((name) => asked[name])),
    pager(found),
  ];
}

const nothing = (narrowed) =>
  narrowed
    ? empty("Nothing matches", muted("Try other words or filters."), h("a", { href: "#entries" }, "Show all entries"))
    : empty("The cache is empty", muted("Point your client here, and its answers are stored."), baseUrls());

function results(found, search) {
  const bar = h("div", { class: "row spread selection" });
  const selection = selectionOf(search, found);
  const boxes = found.entries.map((each) => h("input", { type: "checkbox", "aria-label": "Select", change: () => toggle(each) }));
  const toggle = (entry) => {
    selection.toggle(entry);
    update();
  };
  const selectAll = (all) => {
    selection.setAll(all);
    update();
  };
  const remove = () =>
    previewDeletion(selection.order(), () => {
      selection.setAll(false);
      redraw();
    });
  function update() {
    const count = selection.count();
    boxes.forEach((box, index) => (box.checked = selection.has(found.entries[index].id)));
    show(bar,
      h("strong", {}, counted(found.total, "entry", "entries"), count > 0 && `, ${number(count)} selected`),
      h("div", { class: "row" },
        count < found.total && button(`Select all ${number(found.total)}`, () => selectAll(true)),
        count > 0 && [button("Select none", () => selectAll(false)), button("Delete…", remove, "danger")]));
  }
  update();
  return [bar, h("div", { class: "list" }, found.entries.map((each, index) =>
    h("div", { class: "choice" }, h("label", {}, boxes[index]), row(each))))];
}
