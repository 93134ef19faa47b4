import { api } from "./api.js";
import { baseUrls, button, card, empty, facts, h, muted, notify } from "./dom.js";
import { counted, number } from "./format.js";

function measured() {
  const slow = setTimeout(() => notify("Replaying recent requests. This takes a few seconds."), 1000);
  return api("advice").finally(() => clearTimeout(slow));
}

export async function advice() {
  const { changes, settings, inTheWay, inVain, hitsNow, hitsAfter, wrongAfter, requests, history } = await measured();
  if (!history) return empty("History is off", muted("Set history = true, or run askonce replay on a log of requests."));
  if (!requests) return empty("No misses to examine", muted("Send a few requests through this server, then reload."), baseUrls());
  const scope = counted(requests, "recent request", "recent requests");
  const replayed = muted(`Measured by replaying ${scope} that went to the provider, into an empty cache. `,
    hitsNow > 0 && `With the present settings, ${number(hitsNow)} of them would hit. `,
    changes.length > 1 && "Each figure assumes the other settings.");
  const obstacles = Object.entries(inTheWay);
  if (!changes.length && !obstacles.length) {
    return empty("No repeated question would miss", replayed, muted("A question must be asked once before it can be served."));
  }
  const more = (hits) => counted(hits, "more hit", "more hits");
  const copy = () => navigator.clipboard.writeText(settings).then(() => notify("Copied."));
  return [
    replayed,
    changes.map((each) =>
      card(null,
        h("div", { class: "row spread" }, h("h2", {}, `Kept apart by ${each.part}`), h("strong", {}, more(each.hits))),
        muted(`Safe to change if ${each.safeIf}.`))),
    settings && card("Settings to paste",
      muted(`Together they give ${more(hitsAfter - hitsNow)}. Of all the hits, ${number(wrongAfter)} disagreed with the model's own answer. `,
        "Put them in a file that you name with --config."),
      h("pre", { class: "text" }, settings),
      navigator.clipboard && h("div", { class: "row" }, button("Copy", copy))),
    obstacles.length > 0 && h("section", { class: "card reasons" },
      h("h2", {}, settings ? "Still in the way" : "In the way, with no setting to advise"),
      facts(obstacles.map(([why, count]) => [why, number(count)])),
      inVain.length > 0 && muted(`These differ too, but letting them differ adds no hit: ${inVain.join("; ")}.`)),
  ];
}
