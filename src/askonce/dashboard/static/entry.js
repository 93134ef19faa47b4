import { go, redraw } from "./address.js";
import { api } from "./api.js";
import { previewDeletion } from "./deletion.js";
import { badge, button, card, facts, h, labelled, muted, notify, show, warning } from "./dom.js";
import { counted, duration, moment, number } from "./format.js";
import { graph } from "./graph.js";
import { standing } from "./groups.js";
import { callerName, modelName, row, STATES } from "./rows.js";
import { untick } from "./selection.js";

const WHY = {
  fallback: () => "It has expired, but is still served while the provider fails (stale_if_error).",
  expired: () => "It has expired. Only a request that asks for stale answers can still get it.",
  withheld: (entry) => `Not served: ${entry.withheld}.`,
};
const LINKS = {
  parents: ["Derived from", (depth) => (depth === 1 ? "parent" : `ancestor, ${depth} steps up`)],
  children: ["Derived from this entry", (depth) => (depth === 1 ? "child" : `descendant, ${depth} steps down`)],
  similar: ["Similar", () => "similar"],
};

export async function entry(id, list) {
  const { entry, group, links } = await api(`entry?id=${encodeURIComponent(id)}`);
  const linked = Object.entries(links).filter(([, { total }]) => total);
  const answer = h("div", { class: "stack" });
  const view = () =>
    show(answer,
      labelled("Answer", entry.response),
      entry.otherTexts.map(([name, text]) => labelled(`Also served: ${name}`, text)),
      h("div", { class: "row" },
        !entry.uncorrectable && button("Correct the answer", () => edit(answer, entry, links.children, group, view)),
        button("Delete…", () => previewDeletion({ ids: [entry.id] }, () => go(list)), "danger")),
      entry.uncorrectable && muted(`Note: ${entry.uncorrectable}.`));
  view();
  return [
    h("a", { href: list }, "← Back to the list"),
    h("div", { class: "columns" },
      card("Entry",
        WHY[entry.state] && warning(WHY[entry.state](entry)),
        entry.vouched && h("div", { class: "row" }, badge("Vouched", "good"), muted("It came from a sheet, and comes before what callers have stored. Change the sheet too, or its next import undoes a change made here.")),
        entry.turns.map((turn) => labelled(`Earlier turn, ${turn.role}`, turn.text)),
        labelled(entry.question === entry.prompt ? "Prompt" : "Question", entry.question),
        entry.question !== entry.prompt &&
          h("details", {}, h("summary", {}, "The whole prompt"), h("div", { class: "text" }, entry.prompt)),
        answer),
      card("Details",
        facts([
          ["State", STATES[entry.state]],
          ["Model", modelName(entry.model)],
          ["Namespace", entry.namespace],
          ["Caller", callerName(entry)],
          ["Stored", moment(entry.createdAt)],
          ["Lifetime", entry.ttlSeconds == null ? "unlimited" : duration(entry.ttlSeconds)],
          ["Hits", number(entry.hitCount)],
          ["Tags", entry.tags.join(", ") || "none"],
        ]),
        h("details", {},
          h("summary", {}, "Id and parameters"),
          h("pre", { class: "text" }, `${entry.id}\n${JSON.stringify(entry.params, null, 2)}`)))),
    group && card("Its group", standing(group, entry.version),
      h("div", { class: "list scrolling agrees" }, group.entries.map((each) => row(each, badge("agrees", "note"))))),
    card("Linked entries",
      linked.length ? graph(links) : muted("No others. Similar prompts link by themselves; pass derived_from to link an answer to those it was built on."),
      linked.map(([kind, { total, entries }]) => [
        h("h3", {}, `${LINKS[kind][0]} (${number(total)})`),
        h("div", { class: `list scrolling ${kind}` }, entries.map((each, index) =>
          row(each, badge(`${index + 1} · ${LINKS[kind][1](each.depth)}`, "note")))),
        total > entries.length && muted(`The nearest ${number(entries.length)} are listed.`),
      ])),
  ];
}

function edit(place, entry, children, group, cancel) {
  const editor = h("textarea", { rows: 8, dir: "auto", "aria-label": "Corrected answer" }, entry.response);
  const problem = h("div", { class: "stack" });
  const losses = h("div", { class: "stack" });
  const showLosses = ({ derived }, { entries }) =>
    show(losses, derived > 0 && [
      muted(`Saving another answer deletes the ${counted(derived, "entry", "entries")} derived from the old one.`),
      h("div", { class: "list scrolling short" }, entries.filter((each) => each.state !== "gone").map((each) => row(each))),
    ]);
  let shown = entry;
  showLosses(entry, children);
  const save = async () => {
    try {
      const { deleted } = await api("correct", { id: entry.version, response: editor.value, seen: shown.seen });
      untick([entry.id]);
      notify(deleted.length ? `Corrected, and ${counted(deleted.length, "derived entry", "derived entries")} deleted.` : "Corrected.");
      redraw();
    } catch (error) {
      if (error.status !== 409) return show(problem, warning(`Not saved: ${error.message}.`));
      const { entry: now, links } = await api(`entry?id=${encodeURIComponent(entry.version)}`);
      show(problem, now.response === shown.response
        ? warning("Not saved: the entries derived from this one have changed. Look them over, and save again.")
        : [warning("The answer was replaced meanwhile. Save again to overwrite it."), labelled("It is now", now.response)]);
      showLosses((shown = now), links.children);
    }
  };
  show(place,
    h("h3", {}, "Answer"), editor,
    muted(
      entry.ttlSeconds != null && `It is served for ${duration(entry.ttlSeconds)} from now, and then the model is asked again. `,
      /\{\{\w+\}\}/.test(entry.response) && "A name in {{braces}} is filled in for each caller. ",
      entry.otherTexts.length > 0 && "It takes the place of every choice, and the thinking and the rest of the old reply go. ",
      group && "The others in its group keep their answers."),
    problem,
    losses,
    h("div", { class: "row" }, button("Save", save, "primary"), button("Cancel", () => (shown === entry ? cancel() : redraw()))));
  editor.focus();
}
