// An entry as a row of a list.
import { entryAddress } from "./address.js";
import { badge, h, marked } from "./dom.js";
import { counted, moment } from "./format.js";

export const STATES = {
  fresh: "Fresh",
  stale: "Stale, still served",
  fallback: "Expired, served if the provider fails",
  expired: "Expired",
  withheld: "Withheld",
};

const ARTICLES = { prompt: "the ", "earlier turn": "an ", thinking: "the ", "rest of the reply": "the " };

export const stateBadge = (state) => state !== "fresh" && badge(STATES[state], state === "withheld" ? "bad" : "caution");

// A vouched row belongs to no caller, and as a rule to no model.
export const modelName = (model) => (model === "*" ? "any model" : model);
export const callerName = (entry) => (entry.vouched ? "every caller" : entry.caller);

/** `label` says what the entry is to the list. */
export function row(entry, label) {
  if (entry.state === "gone") return h("div", { class: "entry muted" }, h("span", {}, label, " An entry that was since deleted or evicted"));
  return h("a", { class: "entry", href: entryAddress(entry.version) },
    h("strong", { dir: "auto" }, entry.question.length ? marked(entry.question) : "(no text)"),
    h("span", { class: "passage muted", dir: "auto" }, marked(entry.passage)),
    h("span", { class: "row muted" },
      label,
      entry.where !== "answer" && badge(`in ${ARTICLES[entry.where] ?? ""}${entry.where}`, "note"),
      entry.similarity != null && badge(`similarity ${entry.similarity.toFixed(2)}`, "note"),
      entry.vouched && badge("Vouched", "good"),
      badge(modelName(entry.model)),
      h("span", {}, `${entry.namespace} · ${callerName(entry)} · ${counted(entry.hitCount, "hit", "hits")} · ${moment(entry.createdAt)}`),
      stateBadge(entry.state)));
}
