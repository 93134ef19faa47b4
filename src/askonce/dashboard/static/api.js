// The token is kept for this tab only, and travels in a header, never in a URL or a cookie.
const TOKEN = "askonce-token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** A GET, or with a body a POST. A failure throws an Error with the reply's `status`. */
export async function request(path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token === null ? {} : { "X-Askonce-Token": token };
  const options = body
    ? { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } }
    : { headers };
  const reply = await fetch(`dashboard/api/${path}`, options).catch(() => {
    throw new Error("The server did not answer. Check that askonce serve is running.");
  });
  if (reply.ok) return reply;
  const message = (await reply.json().catch(() => null))?.error?.message ?? `The server answered ${reply.status}.`;
  const refused = reply.status === 401 || reply.status === 403;
  // The page stays as it is behind the form, and what was asked for is then sent again.
  if (refused && (await signIn(token === null ? "" : `Refused: ${message}.`))) return request(path, body);
  throw Object.assign(new Error(message), { status: reply.status });
}

export const api = async (path, body) => (await request(path, body)).json();

/** Whether a token was entered. */
function signIn(problem) {
  const dialog = document.getElementById("sign-in");
  const form = dialog.querySelector("form");
  dialog.querySelector("[role=alert]").textContent = problem;
  form.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN, form.querySelector("input").value.trim());
    form.reset();
    dialog.close("entered");
  };
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
