import { here } from "./address.js";
import { advice } from "./advice.js";
import { button, empty, h, muted, show } from "./dom.js";
import { entries } from "./entries.js";
import { findings } from "./findings.js";
import { groups } from "./groups.js";
import { overview } from "./overview.js";
import { review } from "./review.js";

const PAGES = new Map(Object.entries({ overview, review, groups, entries, "more-hits": advice, "prompt-cache": findings }));
const main = document.querySelector("main");
let latest = 0;

async function render() {
  const turn = ++latest;
  const { name: asked, id, params } = here();
  const name = PAGES.has(asked) ? asked : "overview";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  main.ariaBusy = "true";
  const content = await PAGES.get(name)(params, id).catch((error) =>
    empty("This page could not be shown", muted(error.message),
      button([401, 403].includes(error.status) ? "Sign in" : "Try again", render),
      (id || params.size > 0) && h("a", { href: `#${name}` }, "Back to the start of this page")));
  if (turn !== latest) return; // the reader has moved on
  show(main, content);
  main.ariaBusy = "false";
  scrollTo(0, 0);
  // On a phone, the keyboard would cover the results.
  if (matchMedia("(hover: hover)").matches) main.querySelector("[data-focus]")?.focus();
}

addEventListener("hashchange", render);
addEventListener("redraw", render);
render();
