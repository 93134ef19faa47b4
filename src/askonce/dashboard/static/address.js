// What a page shows is all in the address, after the #, which the browser never sends: #entries/ID?text=refund&page=2

export function here() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const [name, id] = path.split("/");
  return { path, name, id, params: new URLSearchParams(query) };
}

export function address(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#${path}${query && "?"}${query}`;
}

/** This address with other parameters. Any change leads back to the first page. */
export function changed(changes) {
  const { path, params } = here();
  return address(path || "overview", { ...Object.fromEntries(params), page: "", ...changes });
}

/** An entry's address holds that of the list that led to it, however many entries lie between. */
export function entryAddress(version) {
  const { id, params } = here();
  return address(`entries/${version}`, { from: id ? params.get("from") : location.hash.slice(1) });
}

export const redraw = () => dispatchEvent(new Event("redraw"));

/** Goes there, or shows the page anew if that is where it is. */
export function go(hash) {
  if (hash === location.hash) redraw();
  else location.hash = hash;
}
