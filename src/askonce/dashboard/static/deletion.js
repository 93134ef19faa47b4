// The preview of a deletion, as a dialog.
import { api } from "./api.js";
import { badge, button, h, muted, notify, show, warning, wideDialog } from "./dom.js";
import { counted, number } from "./format.js";
import { row } from "./rows.js";

/** `selection` is `{ids}` or `{search, except}`. Nothing is deleted until the reader confirms. */
export async function previewDeletion(selection, done) {
  const content = h("div", { class: "stack" });
  const rows = (entries) => entries.map((each) => row(each, each.relation === "derived" && badge("derived", "note")));

  async function preview(cascade, problem) {
    const order = { ...selection, cascade };
    const { count, derived, entries, next, seen } = await api("preview", order);
    const list = h("div", { class: "list scrolling" }, rows(entries));
    const rest = h("div", { class: "stack" });
    const offerMore = (offset) =>
      show(rest, offset != null && button(`Show more (${number(count - offset)} not listed yet)`, async () => {
        const more = await api("preview", { ...order, offset });
        list.append(...rows(more.entries));
        offerMore(more.next);
      }));
    offerMore(next);
    const confirm = async () => {
      try {
        const { deleted } = await api("invalidate", { ...order, seen });
        content.parentNode.close();
        notify(`Deleted ${counted(deleted.length, "entry", "entries")}.`);
        done();
      } catch (error) {
        if (error.status !== 409) throw error;
        await preview(cascade, "The entries changed since the preview, so nothing was deleted. This is the new preview.");
      }
    };
    const change = () => preview(!cascade).catch((error) => notify(error.message));
    show(content,
      h("h2", {}, count ? `Delete ${counted(count, "entry", "entries")}?` : "These entries are already gone"),
      problem && warning(problem),
      count > 0 && [muted("Each question goes to the model again when it is next asked."), list, rest],
      (derived > 0 || !cascade) && h("label", { class: "row" }, h("input", { type: "checkbox", checked: cascade, change }),
        cascade ? `With the ${number(derived)} derived from the selection` : "With those derived from the selection"),
      h("div", { class: "row" },
        count > 0 && button(`Delete ${counted(count, "entry", "entries")}`, confirm, "primary danger"),
        button("Cancel", () => content.parentNode.close())));
  }

  await preview(true);
  wideDialog(content);
}
