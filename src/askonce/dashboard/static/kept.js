// What this tab remembers across reloads. Storage may be full, and no page should fail for that.

export const recall = (name) => JSON.parse(sessionStorage.getItem(`askonce ${name}`));

export function keep(name, value) {
  try {
    sessionStorage.setItem(`askonce ${name}`, JSON.stringify(value));
  } catch {}
}
