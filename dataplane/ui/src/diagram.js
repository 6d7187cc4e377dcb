// Draws boxes and arrows, in columns from left to right.

import { html, svg } from "./dom.js";

/** @import { Tone } from "./parts.js" */
/** @typedef {{id: string, title: string, detail: string, tone: Tone, href?: string, isMain?: boolean}} Box */
/** @typedef {{from: string, to: string, tone: Tone, label?: string, hint?: string, isDashed?: boolean}} Arrow */
/** @typedef {{x: number, y: number}} Point */

const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP, MARGIN] = [184, 52, 104, 22, 20];
const [TITLE_LETTERS, DETAIL_LETTERS] = [20, 26];

/**
 * @param {string} label
 * @param {Box[]} boxes
 * @param {Arrow[]} arrows
 */
export function diagram(label, boxes, arrows) {
  const depth = depths(boxes, arrows);
  // An arrow takes a place in each column that it crosses, so that it passes behind no box.
  const ways = arrows.map(({ from, to }, number) => {
    const [start, end] = [depth.get(from) ?? 0, depth.get(to) ?? 0];
    const crossed = Array.from({ length: Math.max(Math.abs(end - start) - 1, 0) }, (_, step) => {
      const id = `\n${number} ${step}`;
      depth.set(id, start + Math.sign(end - start) * (step + 1));
      return id;
    });
    return [from, ...crossed, to];
  });
  const { places, width, height } = arrange(depth, ways, new Set(boxes.map((box) => box.id)));
  const at = (/** @type {string} */ id) => places.get(id) ?? { x: 0, y: 0 };
  const inbound = Map.groupBy(arrows, (arrow) => arrow.to);
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": label },
    arrows.map((arrow, number) => drawArrow(arrow, ways[number].map(at), inbound.get(arrow.to)?.length === 1)),
    boxes.map((box) => drawBox(box, at(box.id))),
  );
  return html("div", { class: "card scrolls diagram" }, picture);
}

/**
 * Each box's column: the longest way to it, leaving out the arrows that close a loop.
 * @param {Box[]} boxes
 * @param {Arrow[]} arrows
 */
function depths(boxes, arrows) {
  /** @type {Map<string, number>} */
  const depth = new Map();
  const callers = Map.groupBy(arrows, (arrow) => arrow.to);
  /** @type {(id: string) => number} */
  const measure = (id) => {
    if (!depth.has(id)) {
      depth.set(id, -1);
      depth.set(id, 1 + Math.max(-1, ...(callers.get(id) ?? []).map(({ from }) => measure(from))));
    }
    return depth.get(id) ?? 0;
  };
  for (const { id } of boxes) measure(id);
  return depth;
}

/**
 * The middle of each box's left side. A column is ordered by where its arrows come from, so that few of them cross.
 * @param {Map<string, number>} depth
 * @param {string[][]} ways
 * @param {Set<string>} boxed
 */
function arrange(depth, ways, boxed) {
  const columns = [...Map.groupBy(depth.keys(), (id) => depth.get(id) ?? 0)].sort(([a], [b]) => a - b);
  const steps = ways.flatMap((way) => way.slice(1).map((to, step) => ({ from: way[step], to })));
  const inbound = Map.groupBy(steps, (step) => step.to);
  const room = (/** @type {string} */ id) => (boxed.has(id) ? HEIGHT + ROW_GAP : ROW_GAP);
  const sum = (/** @type {number[]} */ numbers) => numbers.reduce((a, b) => a + b, 0);
  const height = Math.max(...columns.map(([, ids]) => sum(ids.map(room)))) + MARGIN;
  /** @type {Map<string, Point>} */
  const places = new Map();
  const pull = (/** @type {string} */ id) => {
    const heights = (inbound.get(id) ?? []).flatMap(({ from }) => places.get(from)?.y ?? []);
    // The highest source breaks a tie.
    return heights.length ? sum(heights) / heights.length + Math.min(...heights) / height : 0;
  };
  for (const [column, ids] of columns) {
    let top = (height - sum(ids.map(room))) / 2;
    for (const id of ids.sort((a, b) => pull(a) - pull(b))) {
      places.set(id, { x: MARGIN + column * (WIDTH + COLUMN_GAP), y: top + room(id) / 2 });
      top += room(id);
    }
  }
  return { places, height, width: columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP + 2 * MARGIN };
}

/**
 * @param {Box} box
 * @param {Point} place
 */
function drawBox({ title, detail, tone, href, isMain }, { x, y }) {
  /** @type {(text: string, letters: number) => string} */
  const cut = (text, letters) => (text.length > letters ? `${text.slice(0, letters - 1)}…` : text);
  return svg(
    href ? "a" : "g",
    { href, class: `box ${tone}${isMain ? " main" : ""}` },
    svg("title", {}, `${title}: ${detail}`),
    svg("rect", { x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("circle", { cx: x + 16, cy: y - 9, r: 4 }),
    svg("text", { x: x + 27, y: y - 4, class: "title" }, cut(title, TITLE_LETTERS)),
    svg("text", { x: x + 12, y: y + 15, class: "detail" }, cut(detail, DETAIL_LETTERS)),
  );
}

/**
 * @param {Arrow} arrow
 * @param {Point[]} way
 * @param {boolean} arrivesAlone
 */
function drawArrow({ tone, label, hint, isDashed }, way, arrivesAlone) {
  const [first, last] = [way[0], way[way.length - 1]];
  const isForward = last.x > first.x;
  // One that goes back is a little lower, to be told from one that goes forth between the same boxes.
  const [leaves, enters, drop, heading] = isForward ? [WIDTH, 0, 0, 1] : [0, WIDTH, 14, -1];
  let path = `M${first.x + leaves} ${first.y + drop}`;
  for (const [step, { x, y }] of way.slice(1).entries()) {
    const bend = (way[step].x + leaves + x + enters) / 2;
    path += `H${way[step].x + leaves}C${bend} ${way[step].y + drop} ${bend} ${y + drop} ${x + enters - 7 * heading} ${y + drop}`;
  }
  // Arrows cross in the middle, so a label is off it, toward the end that no other arrow shares.
  const [across, down] = arrivesAlone ? [0.56, 0.68] : [0.37, 0.26];
  const [fromX, fromY] = [way[way.length - 2].x + leaves, way[way.length - 2].y];
  const spot = { x: fromX + across * (last.x + enters - fromX), y: fromY + down * (last.y - fromY) + drop + 4 };
  return svg(
    "g",
    { class: `arrow ${tone}${isDashed ? " dashed" : ""}` },
    hint && svg("title", {}, hint),
    svg("path", { d: path, class: "line" }),
    svg("path", { d: `M${last.x + enters} ${last.y + drop}l${-8 * heading} -4.5v9z` }),
    label && svg("text", spot, label),
  );
}
