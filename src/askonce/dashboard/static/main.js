import { here } from "./address.js";
import { advice } from "./advice.js";
import { button, empty, h, muted, show } from "./dom.js";
import { entries } from "./entries.js";
import { findings } from "./findings.js";
import { groups } from "./groups.js";
import { keep, recall } from "./kept.js";
import { overview } from "./overview.js";
import { keepingPlace } from "./place.js";
import { review } from "./review.js";

const PAGES = new Map(Object.entries({ overview, review, groups, entries, "more-hits": advice, "prompt-cache": findings }));
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")].map((link) => [link.hash.slice(1), link]);
let latest = 0;

async function render() {
  const turn = ++latest;
  const { name: asked, id, params } = here();
  const name = PAGES.has(asked) ? asked : "overview";
  if (!id) keep(`tab ${name}`, location.hash);
  for (const [tab, link] of tabs) { // each leads back to where it was left, and the open one to its start
    link.ariaCurrent = tab === name ? "page" : null;
    link.href = ((tab !== name || id) && recall(`tab ${tab}`)) || `#${tab}`;
  }
  main.ariaBusy = "true";
  const content = await PAGES.get(name)(params, id).catch((error) =>
    empty("This page could not be shown", muted(error.message),
      button([401, 403].includes(error.status) ? "Sign in" : "Try again", render),
      (id || params.size > 0) && h("a", { href: `#${name}` }, "Back to the start of this page")));
  if (turn !== latest) return; // the reader has moved on
  keepingPlace(() => show(main, content));
  main.ariaBusy = "false";
}

// By the second click of a double click, another control may lie under the pointer.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("a, button, label")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
addEventListener("hashchange", render);
addEventListener("redraw", render);
render();
