// One request from its start to its end: its thread's states, and each query, view and marker.

import { NONE, column, data, events, locationOf, nameOf } from "./data.js";
import { button, byId, element, entitle, refill } from "./dom.js";
import { formatAmount } from "./format.js";
import { describeRequest, secondsOf } from "./requests.js";
import { choice } from "./selection.js";
import { eachPicked, sumOf } from "./sums.js";
import { MARK_COLOURS, paintLanes } from "./tracks.js";

const FIRST_STEPS = 15;

/** @param {number[]} entries */
const lengthOf = (entries) => sumOf(entries.map((entry) => events.markers.length[entry]));

/** The selection's markers, the longest first. One that repeats, as in an N+1, is one step. */
function steps() {
  /** @type {number[]} */
  const entries = [];
  eachPicked(events.markers, (entry) => entries.push(entry));
  const groups = [...Map.groupBy(entries, (entry) => events.markers.key[entry]).values()];
  return groups.sort((a, b) => lengthOf(b) - lengthOf(a));
}

/** The chosen request, or on a page that is of one request, the whole of that. */
function subjectOfWaterfall() {
  const [{ request }, { thread, start, length }] = [choice, events.requests];
  if (request === NONE) {
    const isShown = data.isOfRequest && events.markers.size > 0 && data.step === 0;
    const threads = [...new Set(events.markers.thread)];
    return isShown && { title: "The request", threads, window: [0, data.duration || 1] };
  }
  return {
    title: `${describeRequest(request)}, ${formatAmount(secondsOf(request))}`,
    threads: [thread[request]],
    window: [start[request], start[request] + (length[request] || 1)],
  };
}

/**
 * @param {number[]} entries
 * @param {number[]} window
 */
function stepRow(entries, [from, to]) {
  const { key, start, length } = events.markers;
  const [kind, place] = ["kind", "place"].map((it) => column(`marks.${it}`)[key[entries[0]]]);
  const lane = element("div", "bars");
  for (const entry of entries) {
    const left = Math.max(0, start[entry] - from) / (to - from);
    const right = Math.min(1, (start[entry] + length[entry] - from) / (to - from));
    lane.appendChild(element("i")).style.cssText =
      `left: ${100 * left}%; width: ${100 * (right - left)}%; background: var(${MARK_COLOURS[kind]})`;
  }
  const seconds = lengthOf(entries) / 1e9;
  const figures = `${formatAmount(seconds)}${entries.length > 1 ? `, ${entries.length} times` : ""} `;
  const label = element("div", "label", element("b", "", figures), nameOf(place));
  label.title = `${nameOf(place)} ${locationOf(place)}`;
  return element("div", "step", label, lane);
}

/** The longest steps, in the order that they began. */
export function drawWaterfall(shown = FIRST_STEPS) {
  const found = subjectOfWaterfall();
  byId("waterfall-section").hidden = !found;
  if (!found) return;
  entitle("waterfall-section", found.title);
  const [canvas, all, { start }] = [element("canvas"), steps(), events.markers];
  const longest = all.slice(0, shown).sort(([a], [b]) => start[a] - start[b]);
  const more = button("more", `Show more of ${all.length}`, () => drawWaterfall(4 * shown));
  more.dataset.focus = "more";
  refill(byId("waterfall"), [
    element("div", "step", element("div", "label dim", "its thread"), canvas),
    ...longest.map((entries) => stepRow(entries, found.window)),
    ...(all.length > shown ? [more] : []),
  ]);
  paintLanes([{ canvas, threads: found.threads }], found.window, Math.max(1, canvas.clientWidth));
}
