// One request from its start to its end: its thread's states, and each query, view and marker.

import { NONE, column, data, events, locationOf, nameOf } from "./data.js";
import { button, byId, element, entitle, keepingFocus, refill } from "./dom.js";
import { formatAmount } from "./format.js";
import { describeRequest, isSelectable, requestName, secondsOf } from "./requests.js";
import { choice, requestId } from "./selection.js";
import { eachPicked, selectionOf, sumOf } from "./sums.js";
import { fillAxis } from "./timeline.js";
import { MARK_COLOURS, paintLanes } from "./tracks.js";

const FIRST_STEPS = 15;

/** @param {number[]} entries */
const lengthOf = (entries) => sumOf(entries.map((entry) => events.markers.length[entry]));

/**
 * A request's markers, the longest first. One that repeats, as in an N+1, is one step.
 *
 * @param {number} request
 */
function steps(request) {
  /** @type {number[]} */
  const entries = [];
  eachPicked(
    events.markers,
    (entry, share) => share > 0 && entries.push(entry),
    selectionOf(request),
  );
  const groups = [...Map.groupBy(entries, (entry) => events.markers.key[entry]).values()];
  return groups.sort((a, b) => lengthOf(b) - lengthOf(a));
}

/** On a page that is of one request, its record. Other requests may have run beside it. */
function ownRequest() {
  const [[name, id], { key, length }] = [data.ownRequest ?? [], events.requests];
  const named = [...key.keys()].filter((it) => requestName(it) === name && isSelectable(it));
  const distance = (/** @type {number} */ it) => Math.abs(length[it] - data.duration);
  named.sort((a, b) => distance(a) - distance(b));
  return named.find((it) => requestId(it) === id) ?? named[0] ?? NONE;
}

/** The chosen request, or the page's own. A profile that one request began has no record of it. */
function subjectOfWaterfall() {
  const request = choice.request === NONE && data.ownRequest ? ownRequest() : choice.request;
  const { thread, start, length } = events.requests;
  if (request === NONE) {
    if (!data.ownRequest || events.markers.size === 0 || data.step > 0) return null;
    const threads = [...new Set(events.markers.thread)];
    return { request, title: "The request", threads, window: [0, data.duration || 1] };
  }
  return {
    request,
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
  const [canvas, all, { start }] = [element("canvas"), steps(found.request), events.markers];
  const longest = all.slice(0, shown).sort(([a], [b]) => start[a] - start[b]);
  const more = button("more", `Show more of ${all.length}`, () =>
    keepingFocus(() => drawWaterfall(4 * shown)),
  );
  more.dataset.focus = "more";
  refill(byId("waterfall"), [
    element("div", "step", element("div", "label dim", "its thread"), canvas),
    ...longest.map((entries) => stepRow(entries, found.window)),
    ...(all.length > shown ? [more] : []),
  ]);
  const length = found.window[1] - found.window[0];
  fillAxis("waterfall-axis", [0, length], 0, (time) => formatAmount(time / 1e9));
  paintLanes([{ canvas, threads: found.threads }], found.window, Math.max(1, canvas.clientWidth));
}
