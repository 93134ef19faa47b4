// An entry's direct links: parents above it, children below, and similar entries on either side.
import { entryAddress } from "./address.js";
import { h, svg } from "./dom.js";
import { number } from "./format.js";

const RADIUS = 13, STEP = 34, ROW = 72;
const MOST = { parents: 11, children: 11, similar: 2 };

export function graph(links) {
  const nodes = Object.entries(links).flatMap(([kind, { entries }]) => {
    const direct = entries.filter((each) => each.depth === 1);
    const shown = direct.slice(0, MOST[kind]).map((entry, index) => ({ entry, label: String(index + 1) }));
    if (direct.length > shown.length && kind !== "similar") shown.splice(-1, 1, { label: `+${number(direct.length - shown.length + 1)}` });
    return shown.map((node, index) => ({ ...node, kind, ...place(kind, index, shown.length) }));
  });
  const [top, bottom] = [Math.min, Math.max].map((end) => end(0, ...nodes.map((node) => node.y)));
  return nodes.some((node) => node.kind !== "similar") && [
    svg("svg", { viewBox: `-200 ${top - 20} 400 ${bottom - top + 40}`, class: "graph", "aria-label": "Graph of linked entries" },
      svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
        svg("path", { d: "M0 0L8 4L0 8z" })),
      nodes.map(edge),
      dot({ x: 0, y: 0, label: "this" }, "own"),
      nodes.map((node) => dot(node, node.entry?.state ?? ""))),
    h("p", { class: "muted" }, "Parents are above and children below; a dashed line joins similar prompts. The numbers are those of the lists."),
  ];
}

function place(kind, index, count) {
  if (kind === "similar") return { x: index ? -150 : 150, y: 0 };
  return { x: (index - (count - 1) / 2) * STEP, y: kind === "parents" ? -ROW : ROW };
}

const dot = ({ entry, x, y, label }, kind) =>
  svg(entry?.version ? "a" : "g", { href: entry?.version && entryAddress(entry.version), class: `node ${kind}` },
    entry?.question && svg("title", {}, entry.question.map(([text]) => text)),
    svg("circle", { cx: x, cy: y, r: RADIUS + (kind === "own" ? 3 : 0) }),
    svg("text", { x, y }, label));

function edge({ kind, x, y }) {
  if (kind === "similar") return svg("line", { x1: 0, y1: 0, x2: x, y2: y, class: "similar" });
  const [x1, y1, x2, y2] = kind === "parents" ? [x, y + RADIUS, 0, -RADIUS - 4] : [0, RADIUS, x, y - RADIUS - 1];
  return svg("line", { x1, y1, x2, y2, class: "derived-from", "marker-end": "url(#arrow)" });
}
