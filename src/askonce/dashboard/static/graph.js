// An entry in the middle, with its links on two rings: one step away, and two.
import { h, svg } from "./dom.js";

const RINGS = { 1: [105, 62], 2: [180, 110] }; // half the width and half the height
const RADIUS = 13;

export function graph(entry, nodes, edges) {
  const places = new Map([[entry.id, [0, 0]]]);
  nodes.forEach((node) => {
    const ring = nodes.filter((other) => other.depth === node.depth);
    const angle = (2 * Math.PI * ring.indexOf(node)) / ring.length + 0.45 * node.depth;
    const [width, height] = RINGS[node.depth];
    places.set(node.id, [width * Math.cos(angle), height * Math.sin(angle)]);
  });
  const dot = (node, label) => {
    const [x, y] = places.get(node.id);
    return svg("a", { href: `#entries/${node.id}`, class: node === entry ? "node own" : "node" },
      svg("title", {}, node.prompt.slice(0, 200)),
      svg("circle", { cx: x, cy: y, r: RADIUS + (node === entry ? 3 : 0) }),
      svg("text", { x, y }, label));
  };
  return [
    svg("svg", { viewBox: "-200 -130 400 260", class: "graph", "aria-label": "Graph of linked entries" },
      svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
        svg("path", { d: "M0 0L8 4L0 8z" })),
      edges.map((edge) => line(places.get(edge.to), places.get(edge.from), edge.relation)),
      dot(entry, "this"),
      nodes.map((node, index) => dot(node, String(index + 1)))),
    h("p", { class: "muted" }, "An arrow points to what was derived. A dashed line joins similar prompts."),
    h("ol", {}, nodes.map((node) => h("li", {}, h("a", { href: `#entries/${node.id}` }, node.prompt || "(no text)")))),
  ];
}

function line([x1, y1], [x2, y2], relation) {
  const short = (RADIUS + 4) / Math.hypot(x2 - x1, y2 - y1);
  return svg("line", {
    x1, y1, x2: x2 - (x2 - x1) * short, y2: y2 - (y2 - y1) * short,
    class: relation, "marker-end": relation === "derived-from" && "url(#arrow)",
  });
}
