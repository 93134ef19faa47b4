import { api, request } from "./api.js";
import { badge, button, card, empty, h, labelled, muted, notify, show, tabs } from "./dom.js";
import { counted, moment } from "./format.js";

const OUTCOMES = { hit: "Hits", refused: "Refusals", disagreed: "Disagreements" };
const NOTHING = {
  hit: ["No hits by meaning yet", "Ask a cached question in other words, and the pair appears here."],
  refused: ["No refusals yet", "A prompt that is close to a cached one but fails a check appears here."],
  disagreed: ["No disagreements yet", "Set audit_rate, or serve with --mode shadow, to compare hits with fresh answers."],
};

export async function review(outcome) {
  outcome = Object.hasOwn(OUTCOMES, outcome) ? outcome : "hit";
  const { reviews, pairs, history } = await api(`reviews?outcome=${outcome}`);
  const exporting = h("div", {});
  const offer = (count) => show(exporting, count > 0 && button(`Export ${counted(count, "pair", "pairs")}`, download));
  offer(pairs);
  const [title, advice] = history ? NOTHING[outcome] : ["History is off", "Set history = true to keep reviews."];
  return [
    h("div", { class: "row spread" }, tabs("review", OUTCOMES, outcome), exporting),
    reviews.length ? reviews.map((each) => pairing(each, offer)) : empty(title, muted(advice)),
  ];
}

async function download() {
  const href = URL.createObjectURL(await (await request("pairs")).blob());
  h("a", { href, download: "pairs.jsonl" }).click();
  URL.revokeObjectURL(href);
  notify("Next: askonce calibrate pairs.jsonl");
}

const marked = (runs) => runs.map(([text, differs]) => (differs ? h("mark", {}, text) : text));

function pairing(each, offer) {
  const actions = h("div", { class: "row" });
  const [right, wrong] = each.outcome === "refused" ? ["Same question", "Different"] : ["Right", "Reject"];
  const give = (same) => async () => {
    const { rejected, pairs } = await api("verdict", { id: each.id, same });
    if (!same && !rejected) notify("The verdict is kept. The entry was already gone, so there was nothing to reject.");
    settle(same);
    offer(pairs);
  };
  const settle = (same) =>
    show(actions, same === false
      ? badge("Marked wrong", "bad")
      : [same ? badge("Marked the same", "good") : button(right, give(true)), button(wrong, give(false), "danger")]);
  settle(each.same);
  return card(null,
    h("div", { class: "row spread" },
      h("div", { class: "row muted" },
        each.similarity != null && badge(`similarity ${each.similarity.toFixed(2)}`),
        h("span", {}, `${moment(each.at * 1000)} · ${each.namespace}`),
        h("a", { href: `#entries/${each.entryId}` }, "Open the entry")),
      actions),
    h("div", { class: "columns" }, labelled("Stored", marked(each.stored)), labelled("Asked", marked(each.asked))),
    muted(each.reason),
    each.truncated && muted("A prompt is cut here. Rejecting still works, but the pair is not exported."),
    h("details", { open: each.freshAnswer != null },
      h("summary", {}, "Answer"),
      h("div", { class: "columns" },
        labelled("Stored answer", each.answer),
        each.freshAnswer != null && labelled("Fresh answer", each.freshAnswer))));
}
