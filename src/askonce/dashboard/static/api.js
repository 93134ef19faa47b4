// The token is kept for this tab only, and travels in a header, never in a URL or a cookie.
const TOKEN = "askonce-token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** A GET, or with a body a POST. A failure throws an Error with the reply's `status`. */
export async function request(path, body) {
  const headers = hasToken() ? { "X-Askonce-Token": sessionStorage.getItem(TOKEN) } : {};
  const options = body
    ? { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } }
    : { headers };
  const reply = await fetch(`dashboard/api/${path}`, options).catch(() => {
    throw new Error("The server did not answer. Check that askonce serve is running.");
  });
  if (reply.ok) return reply;
  const said = await reply.json().catch(() => null);
  throw Object.assign(new Error(said?.error?.message ?? `The server answered ${reply.status}.`), {
    status: reply.status,
  });
}

export const api = async (path, body) => (await request(path, body)).json();
