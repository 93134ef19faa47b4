// Groups of questions whose answers agree, and the correction of all of a group's answers at once.
import { entryAddress, redraw } from "./address.js";
import { api } from "./api.js";
import { badge, button, card, empty, h, labelled, marked, muted, namespaceMenu, notify, pager, show, warning, wideDialog } from "./dom.js";
import { counted, number } from "./format.js";
import { callerName, modelName, row } from "./rows.js";
import { untick } from "./selection.js";

const STANDING = {
  settled: () => [badge("Settled", "good"), "It serves new questions that lie well inside it."],
  vouched: () => [badge("Vouched", "good"), "A sheet gives this answer, so it is settled from the start."],
  growing: ({ size, needed }) => [badge("Growing", "note"), `It needs ${counted(needed - size, "more answer that agrees", "more answers that agree")}.`],
  doubted: () => [badge("Doubted", "caution"), "A newer answer disagreed, so the model is asked again until one agrees."],
  stopped: () => [badge("Stopped", "bad"), "Audits found too many wrong hits in its scope. It resumes once they agree."],
};

export async function groups(params) {
  const found = await api(`groups?${params}`);
  return [
    h("div", { class: "row spread" },
      muted(`${counted(found.total, "group", "groups")} of questions whose answers agree, the largest first.`), namespaceMenu(found.namespaces)),
    found.total
      ? found.groups.map(summary)
      : empty("No groups yet", muted("One forms when similar questions get answers that agree."),
        h("a", { href: `#overview?${params}` }, "The Overview says what stands in the way")),
    pager(found),
  ];
}

function summary(group) {
  const { size, entries, id } = group;
  const models = [...new Set(entries.map((each) => modelName(each.model)))].join(", ");
  return card(null,
    standing(group, id),
    h("div", { class: "columns" },
      h("div", { class: "questions" }, h("h3", {}, "Questions"),
        entries.map((each) => h("a", { class: "passage", dir: "auto", href: entryAddress(each.version) }, marked(each.question))),
        size > entries.length && h("a", { class: "muted", href: entryAddress(id) }, `and ${number(size - entries.length)} more`)),
      labelled("Answer", group.answer)),
    muted(`${models} · ${entries[0].namespace} · ${callerName(entries[0])}`));
}

/** `id` is that of a member. */
export function standing(group, id) {
  const [label, why] = STANDING[group.state](group);
  return h("div", { class: "row spread" },
    h("div", { class: "row" },
      h("strong", {}, `${counted(group.size, "question", "questions")}, ${counted(group.hits, "hit", "hits")}`), label, muted(why)),
    button("Correct the group…", () => correct(id)));
}

async function correct(id) {
  const editor = h("textarea", { rows: 5, dir: "auto", "aria-label": "Corrected answer" });
  const content = h("div", { class: "stack" });
  const list = (entries) => h("div", { class: "list scrolling short" }, entries.map((each) => row(each)));

  async function preview(changed) {
    const { members, derived, answer, seen } = await api(`group?id=${encodeURIComponent(id)}`);
    const answers = counted(members.length, "answer", "answers");
    const problem = h("div", { class: "stack" }, changed && warning("The group changed, so nothing was corrected. This is the new preview."));
    const confirm = () => api("correct-group", { id, response: editor.value, seen }).then((result) => done(result, members[0].vouched), (error) =>
      (error.status === 409 ? preview(true) : show(problem, warning(`Not saved: ${error.message}.`))));
    if (!changed) editor.value = answer;
    show(content,
      h("h2", {}, `Correct ${answers}?`), list(members),
      derived.length > 0 && [h("h3", {}, `Deleted if the answer that they were derived from changes (${number(derived.length)})`), list(derived)],
      h("h3", {}, "The answer for all of them"), editor,
      muted("Each one's lifetime starts anew. ", answer.includes("{{") && "A name in {{braces}} is filled in for each caller."),
      problem,
      h("div", { class: "row" }, button(`Correct ${answers}`, confirm, "primary"), button("Cancel", () => content.parentNode.close())));
  }

  function done({ corrected, deleted, skipped, weakness }, vouched) {
    untick(corrected);
    content.parentNode.close();
    notify([
      `Corrected ${counted(corrected.length, "answer", "answers")}.`,
      deleted.length && `Deleted ${counted(deleted.length, "derived entry", "derived entries")}.`,
      skipped && `Left ${number(skipped)} that changed meanwhile.`,
      vouched ? "Change the sheet too, or its next import undoes this." : weakness ? `They will form no group, since the ${weakness}.` : "They are grouped again in the background.",
    ].filter(Boolean).join(" "));
    redraw();
  }

  await preview(false);
  wideDialog(content);
}
