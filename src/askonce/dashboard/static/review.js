import { entryAddress, redraw } from "./address.js";
import { api, request } from "./api.js";
import { badge, button, card, empty, h, labelled, marked, muted, namespaceMenu, notify, pager, show, tabs } from "./dom.js";
import { counted, moment, number } from "./format.js";

const OUTCOMES = { hit: "Hits", refused: "Refusals", disagreed: "Disagreements", judged: "Judged" };
const NOTHING = {
  hit: ["No hits by meaning yet", "Ask a cached question in other words, and the pair appears here."],
  refused: ["No refusals yet", "A prompt that is close to a cached one but fails a check appears here."],
  disagreed: ["No disagreements yet", "Set audit_rate, or serve with --mode shadow, to compare hits with fresh answers."],
  judged: ["No verdicts yet", "Each verdict that you give stays here until you undo it."],
};
const SEEN = { hit: "Served", refused: "Refused", disagreed: "Disagreed" };
const ROLES = { user: "User", assistant: "Assistant", other: "Other" };
const NAMED = 3;

export async function review(params) {
  const outcome = Object.hasOwn(OUTCOMES, params.get("outcome")) ? params.get("outcome") : "hit";
  const found = await api(`reviews?${new URLSearchParams({ ...Object.fromEntries(params), outcome })}`);
  const exporting = button("", download); // always there, or a first verdict would push the cards down
  const [title, advice] = found.history ? NOTHING[outcome] : ["History is off", "Set history = true to keep reviews."];
  const summary = muted();
  const update = (opened, pairs) => {
    found.open += opened;
    const order = outcome === "judged" ? "the latest verdict first" : `${number(found.open)} without a verdict, the most frequent first`;
    show(summary, `${counted(found.total, "pair", "pairs")}, ${order}.`);
    show(exporting, `Export ${counted(pairs, "pair", "pairs")}`);
    exporting.disabled = !pairs;
  };
  update(0, found.pairs);
  return [
    h("div", { class: "row spread" },
      tabs("outcome", OUTCOMES, outcome),
      h("div", { class: "row" }, namespaceMenu(found.namespaces), exporting)),
    found.total
      ? [summary, found.reviews.map((each) => pairing(each, update))]
      : empty(title, muted(advice)),
    pager(found),
  ];
}

async function download() {
  const href = URL.createObjectURL(await (await request("pairs")).blob());
  h("a", { href, download: "pairs.jsonl" }).click();
  URL.revokeObjectURL(href);
  notify("Next: askonce calibrate pairs.jsonl");
}

const conversation = (title, turns) =>
  turns.length > 0 && h("div", {}, h("h3", {}, title), h("div", { class: "text turns" }, turns.map(([role, text]) =>
    h("p", { dir: "auto" }, h("strong", {}, `${ROLES[role] ?? ROLES.other}: `), text || "(not kept)"))));

function seen({ outcome, count, inShadow }) {
  const times = (many) => (many === 1 ? "once" : `${number(many)} times`);
  if (outcome !== "hit" || !inShadow) return `${SEEN[outcome]} ${times(count)}`;
  return inShadow === count ? `Would have been served ${times(count)}` : `Served ${times(count - inShadow)}, and matched ${times(inShadow)} in shadow mode`;
}

function pairing(each, update) {
  const listed = (names, many) => (names.length > NAMED ? counted(names.length, "", many) : names.join("; "));
  const facts = [moment(each.at * 1000), each.namespace, listed(each.callers, "callers")];
  const isOwn = ![...each.stored, ...each.asked].some(([, differs]) => differs);
  return card(null,
    h("div", { class: "row muted" },
      h("strong", {}, seen(each)),
      each.models.length > 0 && badge(listed(each.models, "models")),
      each.similarity != null && badge(`similarity ${each.similarity.toFixed(2)}`),
      h("span", {}, facts.filter(Boolean).join(" · ")),
      each.entryId && h("a", { href: entryAddress(each.entryId) }, "Open the entry")),
    h("div", { class: "columns" },
      conversation("Earlier turns of the stored question, where they differ", each.storedTurns),
      conversation("Last turns before the question", each.turns)),
    h("div", { class: "columns" },
      isOwn ? labelled("Asked, as stored", marked(each.asked)) : [labelled("Stored", marked(each.stored)), labelled("Asked", marked(each.asked))]),
    muted(each.reason),
    each.truncated && muted("A prompt is cut here. A verdict covers the whole of it, but the pair is not exported."),
    each.binding && muted("This refusal is not about the wording, so a verdict does not lift it."),
    answers(each),
    verdict(each, update));
}

function answers(each) {
  const answer = (label, runs, length) => {
    const shown = [...runs.map(([text]) => text).join("")].length;
    return h("div", {}, labelled(label, shown ? marked(runs) : "(corrected since)"),
      length > shown && muted(`Cut: these are the first ${number(shown)} of ${number(length)} characters.`));
  };
  const unlisted = each.otherAnswerCount - each.otherAnswers.length;
  return h("details", { open: each.freshAnswer != null },
    h("summary", {}, each.otherAnswerCount ? `${number(each.otherAnswerCount + 1)} answers` : "Answer"),
    h("div", { class: "columns" },
      answer("Stored answer", each.answer, each.answerLength),
      each.freshAnswer && answer("Fresh answer", each.freshAnswer, each.freshAnswerLength),
      each.otherAnswers.map((text) => labelled("Also stored for this question", text))),
    unlisted > 0 && muted(`And ${number(unlisted)} more.`));
}

/** The three buttons never move, or a second click would land on another one. */
function verdict(each, update) {
  const refusal = each.outcome === "refused";
  let isSending = false;
  const give = (verdict, allCallers = false) => async () => {
    if (isSending) return;
    isSending = true;
    try {
      const { pairs, seen } = await api("verdict", { ids: each.ids, verdict, allCallers, seen: each.seen });
      update((verdict === "undo") - (each.verdict === null), pairs);
      Object.assign(each, { verdict: verdict === "undo" ? null : verdict, allCallers, judged: 0, seen });
      settle();
      standing.focus({ preventScroll: true }); // not a button, which a repeated key would press
    } catch (error) {
      if (error.status !== 409) throw error;
      notify("Another verdict was given meanwhile, so yours was not. This is how it stands now.");
      redraw();
    } finally {
      isSending = false;
    }
  };
  const right = button(refusal ? "Same question" : "Right", give("right"));
  const wrong = button(refusal ? "Different" : "Reject", give("wrong"), "danger");
  const forAll = button(refusal ? "Different for all callers" : "Reject for all callers", give("wrong", true), "danger");
  const undo = button("Undo", give("undo"));
  const standing = h("div", { class: "row", tabindex: -1 });
  function settle() {
    const { verdict, allCallers, judged } = each;
    right.disabled = wrong.disabled = verdict !== null;
    forAll.disabled = verdict === "right" || allCallers;
    show(standing,
      verdict === null && judged > 0 && muted(`${number(judged)} of these ${number(each.ids.length)} have an earlier verdict.`),
      verdict === "right" && badge(refusal ? "Marked the same" : "Marked right", "good"),
      verdict === "wrong" && badge(allCallers ? "Marked wrong for all callers" : "Marked wrong", "bad"),
      (verdict !== null || judged > 0) && undo);
  }
  settle();
  return h("div", { class: "row" }, right, wrong, forAll, standing);
}
