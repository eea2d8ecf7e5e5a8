// Draws the flame graph, and moves about in it by mouse and by keyboard.

import { graphWeights, rootBox, shape } from "./boxes.js";
import { NONE, isComparison, locationOf, nameOf, nodeCount, nodeLines, schema } from "./data.js";
import { originOf, parents, shownPlaces } from "./data.js";
import { byId, control, element, refill } from "./dom.js";
import { formatAmount, percent } from "./format.js";
import { subtreeSums } from "./ranking.js";
import { matches, matching, searchText } from "./search.js";
import { cached, choice, choose, selectionKey } from "./selection.js";
import { addTo, largestFirst } from "./sums.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {{ box: Box, row: number, left: number, frame: HTMLElement }} Drawn */

const ROW_HEIGHT = 19;
/** The narrowest frame that is drawn, and that a match may be before the graph zooms to it. */
const NARROWEST = 0.002;
const READABLE = 0.12;

const STATE_COLOURS = new Map(schema.stateLeaves);

/** @type {Map<Element, Drawn>} */
let drawn = new Map();
/** The node that was last stepped to. */
let currentMatch = NONE;

/** @param {Box} box */
const canOpen = (box) => !choice.inverted && shape().hidesFrames[box.slot];

/** @param {Box} box */
const canClose = (box) => !choice.inverted && shape().isOpened[box.slot];

/** @param {Box} box */
function colourOf(box) {
  if (box.place === NONE || (isComparison && !box.isReal)) return "var(--profiler)";
  if (isComparison) {
    const change = (box.weight - box.before) / Math.max(box.weight, box.before);
    const strength = Math.round(45 + 55 * Math.abs(change));
    return `color-mix(in srgb, var(--${change > 0 ? "more" : "less"}) ${strength}%, white)`;
  }
  const name = nameOf(box.place);
  return `var(--${STATE_COLOURS.get(name) ?? originOf(box.place)})`;
}

const nodeTotals = cached(
  () => [selectionKey(), choice.state, choice.objects],
  () => {
    return subtreeSums(graphWeights().own, parents);
  },
);

/**
 * The lines that called a box, the heaviest first. A C method has none, so its caller's stands in.
 *
 * @param {Box} box
 */
function callSites(box) {
  const [present, totals] = [shape(), nodeTotals()];
  /** @type {Map<string, number>} */
  const sites = new Map();
  for (let node = 0; node < nodeCount; node++) {
    if (present.slots[node] !== box.slot || totals[node] === 0) continue;
    if (present.slotAbove(node) !== present.above[box.slot]) continue;
    let caller = parents[node];
    while (caller !== NONE && nodeLines[caller] <= 0) caller = parents[caller];
    if (caller !== NONE) {
      addTo(sites, locationOf(shownPlaces[caller], nodeLines[caller]), totals[node]);
    }
  }
  return largestFirst(sites).map(([site]) => site);
}

/** @param {Box} box */
function describeBox(box, withSites = true) {
  const { unit, whole } = graphWeights();
  let figures = `${formatAmount(box.weight, unit)}, ${percent(box.weight, whole) || "0%"}`;
  if (isComparison) {
    const isNoise = box.parent && !box.isReal;
    figures += `, was ${formatAmount(box.before, unit)}${isNoise ? " (within noise)" : ""}`;
  }
  if (box.place === NONE) return `${figures}  ·  all`;
  const sites = withSites && !choice.inverted ? callSites(box) : [];
  return [
    figures,
    `${nameOf(box.place)}  ${locationOf(box.place)}`.trim(),
    sites.length > 0 && `called at ${sites.slice(0, 2).join(", ")}${sites[2] ? ", …" : ""}`,
    canOpen(box) && "click to open its library frames",
    canClose(box) && "click to fold its library frames",
  ]
    .filter(Boolean)
    .join("  ·  ");
}

/**
 * @param {Box} box
 * @param {number} row
 * @param {number} left
 * @param {number} width
 * @param {Set<number>} marked the slots that have a match
 * @returns {Drawn}
 */
function place(box, row, left, width, marked) {
  const frame = element("div", "frame", box.place === NONE ? "all" : nameOf(box.place));
  frame.style.cssText =
    `top: ${row * ROW_HEIGHT}px; left: ${100 * left}%; ` +
    `width: ${100 * width}%; background: ${colourOf(box)}`;
  frame.classList.toggle("fold", canOpen(box));
  frame.classList.toggle("opened", canClose(box));
  frame.classList.toggle("match", matching()[box.place] === 1 || marked.has(box.slot));
  Object.assign(frame, { role: "button", tabIndex: -1, title: describeBox(box, false) });
  return { box, row, left, frame };
}

export function drawFlame() {
  const hadFocus = byId("flame").contains(document.activeElement);
  const [zoom, present] = [rootBox().descend(choice.zoom), shape()];
  const marked = new Set(choice.inverted ? [] : matches().nodes.map((it) => present.slots[it]));
  const above = [];
  for (let box = /** @type {Box | null} */ (zoom); box; box = box.parent) above.unshift(box);
  const all = above.map((box, row) => place(box, row, 0, 1, marked));
  all.slice(0, -1).forEach(({ frame }) => frame.classList.add("above"));
  for (let next = all.length - 1; next < all.length; next++) {
    let { left } = all[next];
    for (const box of all[next].box.children) {
      const width = box.weight / zoom.weight;
      if (width < NARROWEST) break;
      all.push(place(box, all[next].row + 1, left, width, marked));
      left += width;
    }
  }
  drawn = new Map(all.map((it) => [it.frame, it]));
  refill(
    byId("flame"),
    all.map(({ frame }) => frame),
  );
  byId("flame").style.height = `${(all[all.length - 1].row + 1) * ROW_HEIGHT}px`;
  control("reset").disabled = zoom.parent === null;
  moveTo(all[above.length - 1], hadFocus);
  describeMatches();
}

/**
 * Makes a box the frame that Tab reaches.
 *
 * @param {Drawn} target
 * @param {boolean} takesFocus
 */
function moveTo({ box, frame }, takesFocus) {
  byId("flame").querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
  frame.tabIndex = 0;
  if (takesFocus) frame.focus();
  byId("detail").textContent = describeBox(box);
}

/** One node for each frame that is drawn, or would be if its fold were open. */
function distinctMatches() {
  const { slots } = shape();
  const keyOf = (/** @type {number} */ node) => `${slots[node]} ${shownPlaces[node]}`;
  const firsts = new Map(
    matches()
      .nodes.toReversed()
      .map((node) => [keyOf(node), node]),
  );
  return matches().nodes.filter((node) => firsts.get(keyOf(node)) === node);
}

function describeMatches() {
  const [{ weight }, { unit, whole }] = [matches(), graphWeights()];
  const isSearching = searchText() !== "";
  const summary = `${formatAmount(weight, unit)} match, ${percent(weight, whole) || "0%"}`;
  const nodes = currentMatch === NONE ? [] : distinctMatches();
  const number = nodes.indexOf(currentMatch) + 1;
  const counter = number > 0 ? `: ${number} of ${nodes.length}` : "";
  control("matched").value = isSearching || choice.method !== NONE ? summary + counter : "";
  byId("previous").hidden = byId("next").hidden = weight === 0;
}

/**
 * Opens the fold that a node is in, zooms if it is too narrow to read, and scrolls the graph to it.
 *
 * @param {number} node
 */
function reveal(node) {
  const slot = shape().slots[node];
  const isHidden = shape().places[slot] !== shownPlaces[node];
  const opened = isHidden ? [...choice.opened, shape().firsts[slot]] : choice.opened;
  Object.assign(choice, { opened, inverted: false });
  const [present, path] = [shape(), /** @type {number[]} */ ([])];
  for (let at = present.slots[node]; at > 0; at = present.above[at])
    path.unshift(present.places[at]);
  const box = rootBox().descend(path);
  let zoom = box;
  while (zoom.parent && box.weight >= READABLE * zoom.parent.weight) zoom = zoom.parent;
  choose({ zoom: zoom.path }, false);
  const target = [...drawn.values()].find((it) => it.box === box);
  if (!target) return;
  byId("flame").querySelector(".current")?.classList.remove("current");
  moveTo(target, false);
  target.frame.classList.add("current");
  byId("flame-window").scrollTop = target.frame.offsetTop - byId("flame-window").clientHeight / 2;
}

/**
 * Goes to the next match or the previous one, or with no step, to the heaviest.
 *
 * @param {number} step
 */
export function stepToMatch(step) {
  const nodes = distinctMatches();
  if (nodes.length === 0) return;
  const last = step < 0 ? Math.max(0, nodes.indexOf(currentMatch)) : nodes.indexOf(currentMatch);
  currentMatch = nodes[step === 0 ? 0 : (last + step + nodes.length) % nodes.length];
  reveal(currentMatch);
  describeMatches();
  if (step !== 0) byId("flame-section").scrollIntoView({ block: "nearest" });
}

/** @param {string} search */
export function searchFor(search) {
  currentMatch = NONE;
  choose({ search }, choice.search === "");
}

/** @param {Box} box */
function activate(box) {
  const first = shape().firsts[box.slot];
  if (canOpen(box)) choose({ opened: [...choice.opened, first] });
  else if (canClose(box)) choose({ opened: choice.opened.filter((it) => it !== first) });
  else choose({ zoom: box.path, method: box.place });
}

/**
 * @param {Drawn} from
 * @param {string} key
 */
function neighbour(from, key) {
  const all = [...drawn.values()];
  const inRow = all.filter((it) => it.row === from.row).sort((a, b) => a.left - b.left);
  switch (key) {
    case "ArrowUp":
      return all.find((it) => it.box === from.box.parent);
    case "ArrowDown":
      return all.find((it) => it.box.parent === from.box);
    case "ArrowLeft":
      return inRow[inRow.indexOf(from) - 1];
    case "ArrowRight":
      return inRow[inRow.indexOf(from) + 1];
    default:
      return undefined;
  }
}

export function connectFlame() {
  const target = (/** @type {Event} */ event) => drawn.get(/** @type {Element} */ (event.target));
  byId("flame").onmouseover = (event) => {
    const found = target(event);
    if (found) byId("detail").textContent = describeBox(found.box);
  };
  byId("flame").onclick = (event) => {
    const found = target(event);
    if (found) activate(found.box);
  };
  byId("flame").onkeydown = (event) => {
    const found = target(event);
    const isPress = ["Enter", " "].includes(event.key);
    if (!found || !(isPress || event.key.startsWith("Arrow"))) return;
    event.preventDefault();
    if (isPress) activate(found.box);
    const same = isPress && rootBox().descend(found.box.path);
    const opened = same && [...drawn.values()].find((it) => it.box === same);
    const next = opened || neighbour(found, event.key);
    if (next) moveTo(next, true);
  };
}
