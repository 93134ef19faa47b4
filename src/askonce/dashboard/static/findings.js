import { api } from "./api.js";
import { badge, baseUrls, card, empty, h, labelled, muted } from "./dom.js";
import { counted, dollars, moment, number } from "./format.js";

export async function findings() {
  const { findings: found, requests, skipped, history } = await api("findings");
  if (!history) return empty("History is off", muted("Set history = true, or run askonce doctor on a log of requests."));
  if (!requests) {
    return empty("No requests to examine", muted("Send a few through this server, then reload."), baseUrls());
  }
  const scope = counted(requests, "recent request", "recent requests") + (skipped ? ` (${skipped} unreadable)` : "");
  if (!found.length) {
    return empty("No findings", muted(`Nothing in ${scope} breaks the provider's prompt cache. Look again after changing a prompt.`));
  }
  const resolved = found.filter((each) => each.resolved).length;
  const open = counted(found.length - resolved, "open finding", "open findings");
  return [muted(`${open}${resolved ? ` and ${number(resolved)} resolved` : ""} in ${scope}, dearest first.`), found.map(finding)];
}

const visible = (text) => h("code", {}, text.replaceAll("\n", "\\n")); // the difference may be a line break

const finding = (each) =>
  card(null,
    h("div", { class: "row spread" },
      h("div", { class: "row" }, each.resolved && badge("resolved", "good"), badge(each.code, each.resolved ? "" : "bad"), h("code", {}, each.path, each.offset != null && `, byte ${each.offset}`)),
      h("strong", {}, each.dollarsLost == null ? "Cost unknown" : `${dollars(each.dollarsLost)} lost`)),
    h("h2", {}, each.message.replace(/^(a|an|the) /, (word) => word[0].toUpperCase() + word.slice(1))),
    h("div", { class: "row muted" }, each.models.map((name) => name && badge(name)), [each.namespace, each.caller].filter(Boolean).join(" · ")),
    each.opening && muted(`The prompt's fixed text begins: ${each.opening}`),
    muted(`About ${number(each.tokensLost)} tokens over ${counted(each.count, "request", "requests")}.`,
      each.lastSeen != null && ` Last seen ${moment(each.lastSeen * 1000)}.`,
      each.resolved && " Later requests are free of it."),
    h("div", { class: "columns" },
      each.before != null && labelled("Before", visible(each.before)),
      each.after != null && labelled(each.resolved ? "After" : "Now", visible(each.after))),
    !each.resolved && h("p", {}, h("strong", {}, "Fix: "), each.fix));
