// One request from its start to its end: its thread's states, and each query, view and marker.

import { NONE, column, ledgers, locationOf, nameOf } from "./data.js";
import { button, byId, element, entitle, refill } from "./dom.js";
import { formatAmount } from "./format.js";
import { describeRequest, secondsOf } from "./requests.js";
import { choice } from "./selection.js";
import { eachPicked } from "./sums.js";
import { MARK_COLOURS, paintLanes } from "./tracks.js";

const FIRST_STEPS = 25;
/** How many rows back the same marker is looked for, to share its row. */
const LOOK_BACK = 4;

/** The request's markers in order. One that repeats, as in an N+1, has one row. */
function steps() {
  const { key, start, length } = ledgers.markers;
  /** @type {number[]} */
  const entries = [];
  eachPicked(ledgers.markers, (entry) => entries.push(entry));
  entries.sort((a, b) => start[a] - start[b] || length[b] - length[a]);
  /** @type {number[][]} */
  const rows = [];
  for (const entry of entries) {
    const row = rows.slice(-LOOK_BACK).find(([first]) => key[first] === key[entry]);
    if (row) row.push(entry);
    else rows.push([entry]);
  }
  return rows;
}

/**
 * @param {number[]} entries
 * @param {number[]} window
 */
function stepRow(entries, [from, to]) {
  const { key, start, length } = ledgers.markers;
  const [kind, place] = ["kind", "place"].map((it) => column(`marks.${it}`)[key[entries[0]]]);
  const lane = element("div", "bars");
  for (const entry of entries) {
    const left = Math.max(0, start[entry] - from) / (to - from);
    const right = Math.min(1, (start[entry] + length[entry] - from) / (to - from));
    lane.appendChild(element("i")).style.cssText =
      `left: ${100 * left}%; width: ${100 * (right - left)}%; background: var(${MARK_COLOURS[kind]})`;
  }
  const seconds = entries.reduce((sum, entry) => sum + length[entry], 0) / 1e9;
  const figures = `${formatAmount(seconds)}${entries.length > 1 ? `, ${entries.length} times` : ""} `;
  const label = element("div", "label", element("b", "", figures), nameOf(place));
  label.title = `${nameOf(place)} ${locationOf(place)}`;
  return element("div", "step", label, lane);
}

export function drawWaterfall(shown = FIRST_STEPS) {
  const { request } = choice;
  byId("waterfall-section").hidden = request === NONE;
  if (request === NONE) return;
  const { thread, start, length } = ledgers.requests;
  const window = [start[request], start[request] + Math.max(1, length[request])];
  entitle("waterfall-section", `${describeRequest(request)}, ${formatAmount(secondsOf(request))}`);
  const [canvas, all] = [element("canvas"), steps()];
  const more = button("more", `Show more of ${all.length}`, () => drawWaterfall(4 * shown));
  more.dataset.focus = "more";
  refill(byId("waterfall"), [
    element("div", "step", element("div", "label dim", "its thread"), canvas),
    ...all.slice(0, shown).map((entries) => stepRow(entries, window)),
    ...(all.length > shown ? [more] : []),
  ]);
  paintLanes([{ canvas, threads: [thread[request]] }], window, Math.max(1, canvas.clientWidth));
}
