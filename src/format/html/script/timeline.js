// The timeline: its axis and its tracks, zooming, and dragging out a time range.

import { ACTIVITY, NONE, column, data, events, locationOf, nameOf, schema } from "./data.js";
import { button, byId, control, element, legend, refill } from "./dom.js";
import { clock, formatAmount } from "./format.js";
import { chooseRequest, describeRequest, isSelectable, secondsOf } from "./requests.js";
import { cached, choice, choose, isBackwards, snap } from "./selection.js";
import { activityOf, picked } from "./sums.js";
import { STRIP, allTracks, hasMarkers, hasRequests, paintGc, paintLanes } from "./tracks.js";
import { paintRss, spanOf } from "./tracks.js";
import { pickThreads } from "./waits.js";

/** @typedef {import("./tracks.js").Track} Track */

/** Pixels: the least between two times on the axis, and the least that a drag covers. */
const TICK_SPACING = 110;
const LEAST_DRAG = 3;
/** A narrow axis has its ticks closer together. */
const FEWEST_GAPS = 3;

const tracks = cached(() => null, allTracks);
/** @type {Set<Track>} */
const expanded = new Set();
/** @type {Map<HTMLElement, number[]>} */
let trackRows = new Map();
/** A key that changes whenever the tracks must be painted again. */
let paintings = 0;

const shownWindow = () => (choice.window.length > 0 ? choice.window : [0, data.duration]);
const laneWidth = () => Math.max(1, Math.round(byId("axis").getBoundingClientRect().width));

/** @param {number} time */
function shareOfWindow(time) {
  const [from, to] = shownWindow();
  return Math.min(1, Math.max(0, (time - from) / (to - from)));
}

/** @param {MouseEvent} event */
function timeAt({ clientX }) {
  const [{ left, width }, [from, to]] = [byId("axis").getBoundingClientRect(), shownWindow()];
  return from + (to - from) * Math.min(1, Math.max(0, (clientX - left) / width));
}

/**
 * Puts ticks at round times.
 *
 * @param {string} id
 * @param {number[]} window
 * @param {number} origin the nanoseconds that make a time round when they are added to it
 * @param {(time: number, gap: number) => string} describe
 */
export function fillAxis(id, [from, to], origin, describe) {
  const least = Math.max(
    1000,
    (to - from) / Math.max(FEWEST_GAPS, byId(id).clientWidth / TICK_SPACING),
  );
  const power = 10 ** Math.floor(Math.log10(least));
  const long = [15, 30, 60, 300, 600, 1800, 3600].map((seconds) => seconds * 1e9);
  const round = least > 1e10 ? long : [1, 2, 5, 10].map((factor) => factor * power);
  const gap = round.find((it) => it >= least) ?? Math.ceil(least / 3600e9) * 3600e9;
  const [offset, ticks] = [origin % gap, /** @type {HTMLElement[]} */ ([])];
  for (let time = Math.ceil((from + offset) / gap) * gap - offset; time < to; time += gap) {
    const tick = element("span", "", describe(time, gap));
    tick.style.left = `${(100 * (time - from)) / (to - from)}%`;
    ticks.push(tick);
  }
  refill(byId(id), ticks);
}

/**
 * @param {Node[]} label
 * @param {number[]} threads
 */
function trackRow(label, threads) {
  const canvas = element("canvas");
  const lane = element("div", "lane", canvas);
  const row = element("div", "track", element("div", "label", ...label), lane);
  trackRows.set(row, threads);
  return { canvas, threads };
}

/**
 * @param {Track} track
 * @param {number} depth
 * @returns {import("./tracks.js").Lane[]}
 */
function lanesOfTrack(track, depth) {
  const name = button("link", track.name, (event) => pickThreads(track.threads, event));
  Object.assign(name, { title: track.name }).dataset.focus = `pick ${depth} ${track.threads[0]}`;
  name.style.marginLeft = `${10 * depth}px`;
  const opener = button("link opener", expanded.has(track) ? "▾" : "▸", () => {
    if (!expanded.delete(track)) expanded.add(track);
    repaint();
  });
  Object.assign(opener, {
    ariaExpanded: expanded.has(track),
    ariaLabel: `Threads of ${track.name}`,
  });
  opener.dataset.focus = `open ${depth} ${track.threads[0]}`;
  const own = trackRow(track.parts.length > 0 ? [name, opener] : [name], track.threads);
  const parts = expanded.has(track) ? track.parts : [];
  return [own, ...parts.flatMap((part) => lanesOfTrack(part, depth + 1))];
}

const hasGcTime = cached(
  () => null,
  () => {
    return events.samples.key.some((_, sample) => activityOf(sample) === ACTIVITY.gc);
  },
);

const paint = cached(
  () => [choice.window, paintings],
  () => {
    const [window, width] = [shownWindow(), laneWidth()];
    const plain = (/** @type {string} */ text) =>
      trackRow([element("span", "dim", text)], []).canvas;
    trackRows = new Map();
    for (const [pid, readings] of data.rss.filter((it) => it[1].length > 0)) {
      const sizes = readings.map((it) => it[1]);
      const range = [Math.min(...sizes), Math.max(...sizes)].map((it) => formatAmount(it, "bytes"));
      const whose = data.rss.length > 1 ? ` [${pid}]` : "";
      paintRss(plain(`RSS${whose}, ${range.join(" to ")}`), readings, window, width);
    }
    if (hasGcTime()) paintGc(plain("GC"), window, width);
    paintLanes(
      tracks().flatMap((track) => lanesOfTrack(track, 0)),
      window,
      width,
    );
    refill(byId("timeline"), [...trackRows.keys()]);
    fillAxis("axis", window, ((data.localStart ?? 0) % 86_400_000) * 1e6, (time, gap) => {
      return clock(time, Math.max(0, 9 - Math.floor(Math.log10(gap))));
    });
  },
);

function repaint() {
  paintings++;
  drawTimeline();
}

/**
 * Dims what is outside a time range.
 *
 * @param {number} from
 * @param {number} to
 */
function shade(from, to) {
  byId("timeline").style.setProperty("--from", `${100 * shareOfWindow(from)}%`);
  byId("timeline").style.setProperty("--to", `${100 * shareOfWindow(to)}%`);
}

export function drawTimeline() {
  if (data.duration === 0) return;
  paint();
  const { from, to, threads } = picked();
  shade(from, to);
  const isNarrowed = threads.includes(0);
  for (const [row, own] of trackRows) {
    const isPicked = own.some((thread) => threads[thread]);
    row.classList.toggle("left-out", own.length > 0 && !isPicked);
    row.querySelector("button")?.setAttribute("aria-pressed", String(isNarrowed && isPicked));
  }
  control("from").value = choice.from === null ? "" : String(choice.from / 1e9);
  control("to").value = choice.to === null ? "" : String(choice.to / 1e9);
  byId("backwards").hidden = true;
  control("zoom-out").disabled = choice.window.length === 0;
}

/**
 * @param {number} from
 * @param {number} to
 */
function zoomWindow(from, to, isStep = true) {
  const ends = [snap(from), snap(to)];
  const isWhole = ends[0] === 0 && ends[1] === data.duration;
  if (ends[1] - ends[0] >= 4 * data.period) choose({ window: isWhole ? [] : ends }, isStep);
}

/** @param {number} factor */
function scaleWindow(factor, middle = (shownWindow()[0] + shownWindow()[1]) / 2, isStep = true) {
  const [from, to] = shownWindow().map((end) => middle + (end - middle) * factor);
  zoomWindow(from - Math.max(0, to - data.duration), to + Math.max(0, -from), isStep);
}

/** Zooms to the selection, or by half if the selection already fills the window. */
function zoomIn() {
  const [from, to] = [Math.max(0, picked().from), Math.min(data.duration, picked().to)];
  const margin = (to - from) / 20;
  if (shareOfWindow(to) - shareOfWindow(from) < 0.8) zoomWindow(from - margin, to + margin);
  else scaleWindow(0.5);
}

/**
 * The shortest entry under the pointer.
 *
 * @param {import("./data.js").EventTable} table
 * @param {MouseEvent} event
 */
function entryAt(table, event) {
  const row = /** @type {HTMLElement} */ (event.target).closest(".track");
  const threads = new Set(row instanceof HTMLElement ? trackRows.get(row) : []);
  const [time, slack] = [timeAt(event), (shownWindow()[1] - shownWindow()[0]) / laneWidth()];
  let found = NONE;
  for (let entry = 0; entry < table.size; entry++) {
    if (!threads.has(table.thread[entry])) continue;
    const [start, end] = spanOf(table, entry);
    const isShorter = found === NONE || table.length[entry] < table.length[found];
    if (start - slack <= time && time <= end + slack && isShorter) found = entry;
  }
  return found;
}

/** @param {MouseEvent} event */
function describePoint(event) {
  const parts = [clock(timeAt(event), 3)];
  const request = entryAt(events.requests, event);
  const isLow = event.offsetY > /** @type {HTMLElement} */ (event.target).clientHeight - 2 * STRIP;
  const marker = isLow ? entryAt(events.markers, event) : NONE;
  if (request !== NONE)
    parts.push(`${describeRequest(request)}, ${formatAmount(secondsOf(request))}`);
  if (marker !== NONE) {
    const place = column("marks.place")[events.markers.key[marker]];
    const seconds = events.markers.values("time")[marker] / 1e9;
    parts.push(`${formatAmount(seconds)} ${nameOf(place)} ${locationOf(place)}`);
  }
  byId("pointed").textContent = parts.join("  ·  ");
}

/**
 * A drag selects a time range, and a click the request that is there.
 *
 * @param {PointerEvent} down
 */
function drag(down) {
  const ends = (/** @type {MouseEvent} */ event) => {
    return [timeAt(down), timeAt(event)].map(snap).sort((a, b) => a - b);
  };
  const listeners = new AbortController();
  const { signal } = listeners;
  addEventListener("pointermove", (event) => shade(ends(event)[0], ends(event)[1]), { signal });
  addEventListener("pointercancel", () => listeners.abort(), { signal });
  signal.onabort = drawTimeline;
  addEventListener(
    "pointerup",
    (event) => {
      listeners.abort();
      const [from, to] = ends(event);
      const request = entryAt(events.requests, down);
      if (Math.abs(event.clientX - down.clientX) >= LEAST_DRAG && from < to) {
        choose({ from, to, request: NONE });
      } else if (request !== NONE && isSelectable(request)) {
        chooseRequest(request);
      }
    },
    { signal },
  );
}

/** A stretch that ends before it begins stays in the fields, to be put right, and selects nothing. */
function typeStretch() {
  const [from, to] = ["from", "to"].map((id) => {
    const seconds = control(id).valueAsNumber;
    return Number.isNaN(seconds) ? null : snap(seconds * 1e9);
  });
  byId("backwards").hidden = !isBackwards(from, to);
  if (byId("backwards").hidden) choose({ from, to, request: NONE });
}

export function connectTimeline() {
  if (data.duration === 0) return;
  byId("timeline-section").hidden = false;
  /** @type {[string, string][]} */
  const strips = [
    ["request", "request"],
    ["query", "SQL"],
    ["view", "view"],
    ["marker", "marker"],
  ];
  const shown = strips.filter((_, index) => (index === 0 ? hasRequests : hasMarkers));
  legend(
    "legend",
    [...(data.hasStates ? schema.tables.threads.columns : []), ...shown].map(([key, text]) => [
      `var(--${key})`,
      text,
    ]),
  );
  byId("coarse").hidden = data.step === 0;
  byId("coarse").textContent =
    `To keep this page small, time is coarsened to steps of ${formatAmount(
      data.step / 1e9,
    )}${hasRequests ? ", and only the slowest requests can be picked" : ""}.`;
  control("to").placeholder = (data.duration / 1e9).toPrecision(3);
  control("from").placeholder = "0";

  const isOnLane = (/** @type {Event} */ event) => event.target instanceof HTMLCanvasElement;
  const timeline = byId("timeline");
  timeline.onpointerdown = (event) =>
    isOnLane(event) && event.button === 0 ? drag(event) : undefined;
  timeline.onmousemove = (event) => (isOnLane(event) ? describePoint(event) : undefined);
  timeline.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      scaleWindow(event.deltaY > 0 ? 1.5 : 1 / 1.5, timeAt(event), false);
    },
    { passive: false },
  );
  for (const id of ["from", "to"]) {
    control(id).onchange = typeStretch;
  }
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = () => scaleWindow(4);
  addEventListener("resize", repaint);
  matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
}
