// Building the page. A string child becomes a text node: nothing is ever parsed as markup.
import { changed, here } from "./address.js";
import { hasToken } from "./api.js";
import { number } from "./format.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const show = (element, ...children) => element.replaceChildren(...present(children));

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const muted = (...children) => h("p", { class: "muted" }, children);
export const badge = (text, kind = "") => h("span", { class: `badge ${kind}` }, text);
export const empty = (title, ...children) => h("section", { class: "card empty" }, h("h2", {}, title), children);
export const labelled = (label, ...text) => h("div", {}, h("h3", {}, label), h("div", { class: "text" }, text));
export const facts = (rows) => h("dl", {}, rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
export const marked = (runs) => runs.map(([text, isMarked]) => (isMarked ? h("mark", {}, text) : text));
export const warning = (...children) => h("p", { class: "warning", role: "alert" }, children);

/** Links that set one parameter of the address. */
export const tabs = (parameter, labels, current) =>
  h("div", { class: "tabs" }, Object.entries(labels).map(([value, label]) =>
    h("a", { href: changed({ [parameter]: value }), "aria-current": value === current && "true" }, label)));

/** A menu that sets one parameter of the address. `options` are names, or pairs of a value and its label. */
export function menu(parameter, label, any, options) {
  const current = here().params.get(parameter) ?? "";
  const pairs = [["", any], ...options.map((each) => (Array.isArray(each) ? each : [each, each]))];
  if (!pairs.some(([value]) => value === current)) pairs.push([current, current]);
  const change = (event) => (location.hash = changed({ [parameter]: event.target.value }));
  return h("select", { "aria-label": label, change },
    pairs.map(([value, text]) => h("option", { value, selected: value === current }, text)));
}

export const namespaceMenu = (namespaces) => menu("namespace", "Namespace", "All namespaces", namespaces);

export function pager({ total, page, pageSize }) {
  const link = (to, label) => h("a", { href: changed({ page: to > 1 ? to : "" }) }, label);
  return total > pageSize && h("div", { class: "row pager" },
    page > 1 && link(page - 1, "← Previous"),
    h("span", { class: "muted" }, `${number((page - 1) * pageSize + 1)} to ${number(Math.min(page * pageSize, total))} of ${number(total)}`),
    page * pageSize < total && link(page + 1, "Next →"));
}

export const baseUrls = () => [
  h("pre", { class: "text" }, ["OPENAI", "ANTHROPIC"].flatMap((sdk) => [
    `export ${sdk}_BASE_URL=${location.origin}${sdk === "OPENAI" ? "/v1" : ""}`,
    ...(hasToken() ? [`export ${sdk}_CUSTOM_HEADERS="X-Askonce-Token: $ASKONCE_TOKEN"`] : []),
  ]).join("\n")),
  hasToken() && muted("Set ASKONCE_TOKEN to one of this server's tokens first. Where an SDK does not read those variables, add X-Askonce-Token to its default headers."),
];

/** Opens a modal dialog, which goes when it is closed or the address changes. */
export function wideDialog(content) {
  const dialog = h("dialog", { class: "wide", close: () => dialog.remove() }, content);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.appendChild(dialog).showModal();
}

const notice = document.getElementById("notice");
let noticeTimer;
export function notify(message) {
  notice.textContent = message;
  (document.querySelector("dialog.wide[open]") ?? document.body).append(notice); // a modal dialog covers all else
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 8000);
}

/** A button that is off while its action runs, and says so if that fails. Unlike `disabled`, this keeps the focus. */
export function button(label, action, kind = "") {
  const click = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      notify(error.message);
    }
    element.ariaDisabled = null;
  };
  const element = h("button", { type: "button", class: kind, click }, label);
  return element;
}
