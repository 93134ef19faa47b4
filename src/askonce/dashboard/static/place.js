// Keeping the reader's place on each page: how far it was scrolled, and what had the focus.
import { here } from "./address.js";
import { keep, recall } from "./kept.js";

const main = document.querySelector("main");
let shown = null; // the address and path of what is on the screen
history.scrollRestoration = "manual"; // the browser would scroll before the page is there

const nameOf = (control) => control.ariaLabel ?? control.getAttribute("href") ?? control.textContent;
const named = (name) => [...main.querySelectorAll("a, button, input, select")].filter((each) => nameOf(each) === name);

function leave() {
  const control = document.activeElement;
  const name = main.contains(control) ? nameOf(control) : null;
  const place = { y: scrollY, name, index: named(name).indexOf(control) };
  if (shown) keep(`place ${shown.hash}`, place);
  return place;
}
addEventListener("pagehide", leave);

/** Has `draw` replace the page. Another search, filter or page of the same list starts at the top. */
export function keepingPlace(draw) {
  const left = leave();
  const now = { hash: location.hash, path: here().path };
  const isNewList = now.path === shown?.path && now.hash !== shown.hash && !history.state;
  const { y, name, index } = isNewList ? { ...left, y: 0 } : (recall(`place ${now.hash}`) ?? { y: 0 });
  history.replaceState("visited", "");
  shown = now;
  draw();
  scrollTo(0, y);
  // On a phone, the search box's keyboard would cover the results.
  const usual = matchMedia("(hover: hover)").matches && y === 0 ? main.querySelector("[data-focus]") : null;
  (named(name)[index] ?? usual)?.focus({ preventScroll: true });
}
