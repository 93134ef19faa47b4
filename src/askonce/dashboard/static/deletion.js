// The preview of a deletion, as a dialog.
import { api } from "./api.js";
import { badge, button, h, muted, notify, show, warning, wideDialog } from "./dom.js";
import { counted, number } from "./format.js";
import { row } from "./rows.js";

const CHANGED = "The entries changed since the preview, so nothing was deleted. This is the new preview.";

/** `selection` is `{ids}`, with or without `{search, except}`. Nothing is deleted until the reader confirms. */
export async function previewDeletion(selection, done) {
  const content = h("div", { class: "stack" });
  const rows = (entries) => entries.map((each) => row(each, each.relation === "derived" && badge("derived", "note")));

  const change = () => preview().catch((error) => notify(error.message));
  const box = h("input", { type: "checkbox", checked: true, change });
  let latest = 0, confirmation = null, shownCascade = true;

  /** Nothing can be confirmed from when a preview is asked for until it is shown. */
  async function preview(problem) {
    const turn = ++latest, order = { ...selection, cascade: box.checked };
    if (confirmation) confirmation.disabled = true;
    const found = await api("preview", order).catch((error) => {
      if (turn === latest && confirmation) [box.checked, confirmation.disabled] = [shownCascade, false];
      throw error;
    });
    if (turn === latest) draw(order, found, problem);
  }

  function draw(order, { count, derived, entries, next, seen }, problem) {
    const list = h("div", { class: "list scrolling" }, rows(entries));
    const rest = h("div", { class: "stack" });
    const offerMore = (offset) =>
      show(rest, offset != null && button(`Show more (${number(count - offset)} not listed yet)`, async () => {
        const more = await api("preview", { ...order, offset });
        if (more.seen !== seen) return preview(CHANGED);
        list.append(...rows(more.entries));
        offerMore(more.next);
      }));
    offerMore(next);
    const cancel = button("Cancel", () => content.parentNode.close());
    const confirm = async () => {
      box.disabled = cancel.disabled = true; // it is too late for either
      try {
        const { deleted } = await api("invalidate", { ...order, seen });
        content.parentNode.close();
        notify(`Deleted ${counted(deleted.length, "entry", "entries")}.`);
        done();
      } catch (error) {
        if (error.status !== 409) throw error;
        await preview(CHANGED);
      } finally {
        box.disabled = cancel.disabled = false;
      }
    };
    const hadFocus = document.activeElement === box;
    shownCascade = order.cascade;
    confirmation = button(`Delete ${counted(count, "entry", "entries")}`, confirm, "primary danger");
    show(content,
      h("h2", {}, count ? `Delete ${counted(count, "entry", "entries")}?` : "These entries are already gone"),
      problem && warning(problem),
      count > 0 && [muted("Each question goes to the model again when it is next asked."), list, rest],
      (derived > 0 || !order.cascade) && h("label", { class: "row" }, box,
        order.cascade ? `With the ${number(derived)} derived from the selection` : "With those derived from the selection"),
      h("div", { class: "row" }, count > 0 && confirmation, cancel));
    if (hadFocus) box.focus();
  }

  await preview();
  wideDialog(content);
}
