import { address } from "./address.js";
import { api } from "./api.js";
import { chart } from "./chart.js";
import { baseUrls, card, empty, facts, h, muted, namespaceMenu, tabs, warning } from "./dom.js";
import { counted, dollars, duration, number, percent } from "./format.js";

const PERIODS = { day: "24 hours", week: "7 days", month: "30 days", all: "All time" };
const LAYERS = { exact_hits: "Exact", semantic_hits: "By meaning", misses: "Missed", bypasses: "Bypassed" };
const SHADOW_LAYERS = { ...LAYERS, exact_hits: "Would hit exactly", semantic_hits: "Would hit by meaning", misses: "Would miss" };

export async function overview(params) {
  const period = Object.hasOwn(PERIODS, params.get("period")) ? params.get("period") : "week";
  const namespace = params.get("namespace") ?? "";
  const zone = Math.round(-new Date().getTimezoneOffset() / 60);
  const found = await api(`overview?${new URLSearchParams({ period, namespace, zone })}`);
  const { stats, stats: { earned } } = found;
  const bypassed = reasons("Bypasses", stats.bypasses, stats.bypassReasons, "Requests that were passed on with no lookup.");
  if (!found.lookedUp) {
    const advice = "Point your client here, ask something twice, and reload.";
    return [empty(stats.bypasses ? "Nothing was looked up yet" : "No traffic yet", muted(advice), baseUrls()), stats.bypasses > 0 && bypassed];
  }
  const inShadow = stats.shadow.requests > 0 ? found.shadowMode || !stats.hits : found.shadowMode && !stats.hits;
  const review = (outcome, label) => h("a", { href: address("review", { outcome, namespace }) }, label);
  return [
    h("div", { class: "row spread" }, tabs("period", PERIODS, period), namespaceMenu(found.namespaces)),
    found.shadowMode && warning("Shadow mode: every request goes to the provider, and nothing is saved yet."),
    found.tightened.map(([where, profile, level]) => warning(
      level === found.stoppedAt
        ? `The profile ${profile} has stopped serving by meaning in ${where}: `
        : `The profile ${profile} is tightened in ${where}, to level ${level} of ${found.stoppedAt}: `,
      "audits found more errors than max_error allows. It relaxes when they agree again. ",
      review("disagreed", "Review the disagreements"))),
    earned.stoppedScopes > 0 && warning(
      `Audits found too many wrong hits in ${counted(earned.stoppedScopes, "scope", "scopes")}, where groups serve nothing until audits agree again. `,
      review("disagreed", "Review the disagreements")),
    h("div", { class: "tiles" }, inShadow ? shadowTiles(stats.shadow) : tiles(stats)),
    card(period === "all" ? "Requests in the last 90 days" : "Requests over time",
      chart(inShadow ? found.bars.map(asIfServed) : found.bars, inShadow ? SHADOW_LAYERS : LAYERS, found.hoursABar)),
    h("div", { class: "columns" },
      card("Earned",
        ranked({
          "Hits that groups served": earned.hits,
          "Settled groups": earned.settledGroups,
          [`Growing groups, of fewer than ${earned.needed}`]: earned.growingGroups,
          "Doubted groups": earned.doubtedGroups,
        }),
        h("a", { href: address("groups", { namespace }) }, "See the groups")),
      reasons("Not earned", sum(earned.unearned), earned.unearned, "What kept groups of answers from serving more rewordings.")),
    h("div", { class: "columns" },
      reasons("Misses", stats.misses, stats.missReasons, "Lookups that went on to the model.",
        breakdown("Why only an exact match would do", stats.exactOnly),
        breakdown("Asked before, but this field differed", stats.splits)),
      reasons("Refusals", sum(stats.refusals), stats.refusals, "Misses with a similar prompt, by the check that refused it.",
        sum(stats.refusals) > 0 && review("refused", "Review the refusals")),
      bypassed),
    h("div", { class: "columns" }, spending(stats.spend), !inShadow && savings(stats.spend), stats.shadow.requests > 0 && shadow(stats)),
  ];
}

const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
const interval = (errors) => `${percent(errors.low)} to ${percent(errors.high)}`;
const allowance = (stats) => (stats.builtInJudge ? "allows for the judge's own errors" : "takes your judge to be always right");
const tile = (name, value, note) =>
  h("section", { class: "card" }, h("h3", {}, name), h("p", { class: "figure" }, value), muted(note));

function tiles(stats) {
  const { spend, audits } = stats;
  const saved = spend.noCache == null ? null : spend.providerCacheOnly - spend.withAskonce;
  return [
    tile("Hit rate", percent(stats.hitRate),
      `Of ${counted(stats.hits + stats.misses, "lookup", "lookups")}: ${number(stats.exactHits)} exact, ${number(stats.semanticHits)} by meaning`),
    tile("Money saved", dollars(saved), saved == null ? "No call had a known price" : "Against provider caching alone"),
    tile("Time saved", duration(spend.secondsSaved), "What the reused answers took to generate"),
    audits.compared
      ? tile("Audited error rate", percent(audits.rate), `95% interval ${interval(audits)}, from ${counted(audits.compared, "audit", "audits")}. It ${allowance(stats)}.`)
      : tile("Audited error rate", "not measured", "Some earned hits are audited; audit_rate adds other hits by meaning"),
  ];
}

function shadowTiles({ requests, exact, semantic, dollars: saved, seconds }) {
  const hits = exact.compared + semantic.compared;
  return [
    tile("Would have hit", percent(hits / (requests || 1)),
      `Of ${counted(requests, "request", "requests")}: ${number(exact.compared)} exact, ${number(semantic.compared)} by meaning`),
    tile("Would have saved", dollars(hits ? saved : 0), "Against provider caching alone"),
    tile("Time it would have saved", duration(seconds), "What those answers took to generate"),
    tile("Would have been wrong", hits ? percent((exact.wrong + semantic.wrong) / hits) : "not measured",
      `Of ${counted(hits, "hit", "hits")}, each compared with a fresh answer`),
  ];
}

const asIfServed = (bar) => ({
  ...bar,
  exact_hits: bar.exact_hits + bar.shadow_exact_hits,
  semantic_hits: bar.semantic_hits + bar.shadow_semantic_hits,
  misses: Math.max(0, bar.misses - bar.shadow_exact_hits - bar.shadow_semantic_hits),
});

const ranked = (counts) => facts(Object.entries(counts).map(([name, count]) => [name, number(count)]));
const breakdown = (title, counts) => sum(counts) > 0 && h("details", {}, h("summary", {}, title), ranked(counts));

function reasons(title, total, counts, note, ...more) {
  const other = total - sum(counts); // what an earlier version counted
  return h("section", { class: "card reasons" },
    h("div", { class: "row spread" }, h("h2", {}, title), h("strong", {}, number(total))),
    muted(note), ranked(other > 0 ? { ...counts, "no reason recorded": other } : counts), more);
}

function spending(spend) {
  const rows = [
    ["With no cache", spend.noCache, "misses"],
    ["With provider caching alone", spend.providerCacheOnly, "misses"],
    ["With askonce", spend.withAskonce, "exact_hits"],
  ];
  const most = Math.max(...rows.map(([, amount]) => amount ?? 0)) || 1;
  return card("Spend, at list prices",
    rows.map(([name, amount, colour]) => [
      facts([[name, dollars(amount)]]),
      h("div", { class: `meter ${colour}`, style: { width: `${(100 * (amount ?? 0)) / most}%` } }),
    ]),
    spend.failedCalls > 0 && muted(`${counted(spend.failedCalls, "call", "calls")} failed.`),
    spend.unpriced > 0 && muted(`Left out: ${counted(spend.unpriced, "call or hit", "calls and hits")} of unknown cost.`));
}

function savings(spend) {
  const known = (amount) => dollars(spend.noCache == null ? null : amount);
  return card("Saved by", facts([
    ["Exact hits", known(spend.savedExact)],
    ["Hits by meaning", known(spend.savedSemantic)],
    ["The provider's prompt cache", known(spend.savedPrefix)],
    ["Compression, estimated", known(spend.savedCompression)],
    ["Spent on audits", known(spend.audits)],
  ]));
}

function shadow(stats) {
  const { requests, exact, semantic, dollars: saved } = stats.shadow;
  const said = (errors) =>
    errors.compared ? `${number(errors.compared)}, of which ${number(errors.wrong)} wrong (${interval(errors)})` : "0";
  return card("Shadow mode: what would have been served", facts([
    ["Requests", number(requests)],
    ["Exact hits", said(exact)],
    ["Hits by meaning", said(semantic)],
    ["Would have saved", dollars(saved)],
  ]), muted(`Each 95% interval ${allowance(stats)}.`));
}
