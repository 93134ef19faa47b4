// Building the page. A string child becomes a text node: nothing is ever parsed as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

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
export const tabs = (page, names, current) =>
  h("div", { class: "tabs" }, Object.entries(names).map(([name, label]) =>
    h("a", { href: `#${page}/${name}`, "aria-current": name === current && "true" }, label)));

export const baseUrls = () =>
  h("pre", { class: "text" },
    `export OPENAI_BASE_URL=${location.origin}/v1\nexport ANTHROPIC_BASE_URL=${location.origin}`);

let noticeTimer;
export function notify(message) {
  const notice = document.getElementById("notice");
  notice.textContent = message;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 8000);
}

/** A button that is off while its action runs, and says so if that fails. */
export function button(label, action, kind = "") {
  const click = async () => {
    element.disabled = true;
    try {
      await action();
    } catch (error) {
      notify(error.message);
    }
    element.disabled = false;
  };
  const element = h("button", { type: "button", class: kind, click }, label);
  return element;
}
