// Groups threads into tracks, and paints what happened on them.

import { ACTIVITY, column, data, events, schema, threadName } from "./data.js";
import { counted } from "./format.js";
import { activityOf, sumOf } from "./sums.js";

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {number[]} threads
 * @property {Track[]} parts none for a single thread
 * @typedef {{ canvas: HTMLCanvasElement, threads: number[] }} Lane
 */

/** Past FEW_THREADS, threads are grouped by name. Past MOST_TRACKS, tracks are grouped too. */
const FEW_THREADS = 8;
const MOST_TRACKS = 40;

/** The heights of a lane's strip of requests or of markers, and of the states between them. */
export const STRIP = 5;
const STATES = 14;

/** @type {Record<string, string>} */
const KIND_COLOURS = { query: "--query", cachedQuery: "--query", view: "--view" };
export const MARK_COLOURS = schema.markKinds.map((kind) => KIND_COLOURS[kind] ?? "--marker");
export const hasRequests = events.requests.size > 0;
export const hasMarkers = events.markers.size > 0;

/** By thread, its ticks that weren't idle. Blocked ticks count for a tenth. */
function busyness() {
  const [busy, weights] = [new Float64Array(data.threads.length), events.samples.values("weight")];
  weights.forEach((weight, sample) => {
    const activity = activityOf(sample);
    const worth = activity === ACTIVITY.idle ? 0 : activity === ACTIVITY.blocked ? 0.1 : 1;
    busy[events.samples.thread[sample]] += weight * worth;
  });
  return busy;
}

/** Processes, then threads whose names differ only in numbers, then threads; the busiest first. */
export function allTracks() {
  const busy = busyness();
  const load = (/** @type {Track} */ track) => sumOf(track.threads.map((thread) => busy[thread]));
  /** @type {(name: string, parts: Track[]) => Track} */
  const group = (name, parts) => {
    if (parts.length === 1) return parts[0];
    const threads = parts.flatMap((part) => part.threads);
    return {
      name: `${name} (${counted(threads.length, "thread")})`,
      threads,
      parts: limited(parts),
    };
  };
  /** @type {(tracks: Track[]) => Track[]} */
  const limited = (tracks) => {
    const loads = new Map(tracks.map((track) => [track, load(track)]));
    const sorted = tracks.toSorted((a, b) => (loads.get(b) ?? 0) - (loads.get(a) ?? 0));
    if (sorted.length <= MOST_TRACKS) return sorted;
    const size = Math.ceil(sorted.length / MOST_TRACKS ** 2) * MOST_TRACKS;
    const rest = sorted.splice(MOST_TRACKS / 2);
    while (rest.length > 0) sorted.push(group("more", rest.splice(0, size)));
    return sorted;
  };
  /** @type {(threads: number[]) => Track[]} */
  const byName = (threads) => {
    const single = (/** @type {number} */ it) => ({
      name: threadName(it),
      threads: [it],
      parts: [],
    });
    if (data.threads.length <= FEW_THREADS) return threads.map(single);
    const patterns = Map.groupBy(threads, (it) =>
      data.threads[it][0].replace(/(?<!:|\d)\d+/g, "#"),
    );
    return [...patterns].map(([pattern, members]) => group(pattern, members.map(single)));
  };
  const processes = [...Map.groupBy(data.threads.keys(), (thread) => data.threads[thread][1])];
  if (processes.length === 1 || data.threads.length <= FEW_THREADS) {
    return limited(byName([...data.threads.keys()]));
  }
  return limited(processes.map(([pid, threads]) => group(`process ${pid}`, byName(threads))));
}

/**
 * A colour as it is in the present scheme, which a canvas can't look up itself.
 *
 * @param {string} variable
 */
function resolve(variable) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function blankCanvas(canvas, width, height) {
  Object.assign(canvas, { width, height });
  canvas.style.height = `${height}px`;
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/**
 * The time that an entry covers. An instant is taken to have lasted `length`.
 *
 * @param {import("./data.js").EventTable} table
 * @param {number} entry
 */
export function spanOf(table, entry, length = 0) {
  const start = table.start[entry];
  if (table.isMerged[entry]) return [start - data.step / 2, start + data.step / 2];
  return table.length[entry] > 0
    ? [start, start + table.length[entry]]
    : [start - length / 2, start + length / 2];
}

/**
 * Calls `take` with each sample that is in the window, its first and last x, and how much of each
 * column between them it fills.
 *
 * @param {number[]} window
 * @param {number} width
 * @param {(sample: number, left: number, right: number, density: number) => void} take
 */
function eachSpan([from, to], width, take) {
  const [scale, weights] = [width / (to - from), events.samples.values("weight")];
  for (let sample = 0; sample < weights.length; sample++) {
    const [start, end] = spanOf(events.samples, sample, data.interval);
    if (end <= from || start >= to) continue;
    const density = (weights[sample] * data.interval) / (end - start);
    take(
      sample,
      Math.max(0, (start - from) * scale),
      Math.min(width, (end - from) * scale),
      density,
    );
  }
}

/**
 * Adds a span as a rise and a fall, so that a long one costs no more than a short one.
 *
 * @param {Float64Array} changes each column less the one before
 * @param {number} offset
 * @param {number} left
 * @param {number} right
 * @param {number} density
 */
function spread(changes, offset, left, right, density) {
  const [first, last] = [Math.floor(left), Math.floor(right)];
  changes[offset + first] += density * (first + 1 - left);
  changes[offset + first + 1] += density * (left - first);
  changes[offset + last] -= density * (last + 1 - right);
  changes[offset + last + 1] -= density * (right - last);
}

/**
 * The columns that `spread` has filled.
 *
 * @param {Float64Array} changes
 */
function levels(changes) {
  let level = 0;
  return changes.map((change) => (level += change));
}

/**
 * Each lane gets its requests at the top, its threads' states, and its markers at the bottom.
 *
 * @param {Lane[]} lanes
 * @param {number[]} window
 * @param {number} width
 */
export function paintLanes(lanes, window, width) {
  const top = hasRequests ? STRIP + 1 : 0;
  const height = top + STATES + (hasMarkers ? STRIP + 1 : 0);
  const pens = lanes.map(({ canvas }) => blankCanvas(canvas, width, height));
  const fills = lanes.map(() => new Float64Array(width * schema.activities.length));
  const lanesOf = data.threads.map(() => /** @type {number[]} */ ([]));
  lanes.forEach(({ threads }, lane) => threads.forEach((thread) => lanesOf[thread].push(lane)));

  const [weights, cpuWaits] = ["weight", "cpuWait"].map(events.samples.values);
  eachSpan(window, width, (sample, left, right, density) => {
    const lost = cpuWaits[sample] / weights[sample] / data.interval;
    for (const lane of lanesOf[events.samples.thread[sample]]) {
      spread(fills[lane], activityOf(sample) * width, left, right, density * (1 - lost));
      if (lost > 0) spread(fills[lane], ACTIVITY.cpu_wait * width, left, right, density * lost);
    }
  });
  const colours = schema.activities.map(([key]) => resolve(`--${key}`));
  pens.forEach((pen, lane) =>
    paintStates(pen, levels(fills[lane]), lanes[lane].threads.length, top, colours),
  );

  const [request, ...marks] = ["--request", ...MARK_COLOURS].map(resolve);
  const kinds = column("marks.kind");
  /** @type {(table: import("./data.js").EventTable, y: number, colour: (entry: number) => string) => void} */
  const paintStrip = (table, y, colour) => {
    const [scale, last] = [width / (window[1] - window[0]), new Map()];
    for (let entry = 0; entry < table.size; entry++) {
      const [left, right] = spanOf(table, entry).map((time) =>
        Math.round((time - window[0]) * scale),
      );
      const [style, thread] = [colour(entry), table.thread[entry]];
      const look = `${left} ${right} ${thread}`;
      if (right < 0 || left > width || last.get(style) === look) continue;
      last.set(style, look);
      for (const lane of lanesOf[thread]) {
        pens[lane].fillStyle = style;
        pens[lane].fillRect(left, y, Math.max(1, right - left - 1), STRIP);
      }
    }
  };
  paintStrip(events.requests, 0, () => request);
  paintStrip(events.markers, height - STRIP, (entry) => marks[kinds[events.markers.key[entry]]]);
}

/**
 * Stacks each column's activities from the bottom. In a group, each thread that isn't idle has an
 * equal part of the height, so that a few at work aren't lost among many that are parked.
 *
 * @param {CanvasRenderingContext2D} pen
 * @param {Float64Array} fills by activity and column
 * @param {number} threadCount
 * @param {number} top
 * @param {string[]} colours
 */
function paintStates(pen, fills, threadCount, top, colours) {
  const { width } = pen.canvas;
  const sumAt = (/** @type {number} */ x) => {
    return sumOf(colours.map((_, at) => (at === ACTIVITY.idle ? 0 : fills[at * width + x])));
  };
  const busiest = Math.max(1, ...Array.from({ length: width }, (_, x) => sumAt(x)));
  const scale = STATES / Math.min(threadCount, busiest);
  const tops = new Float32Array(width).fill(STATES);
  colours.forEach((colour, activity) => {
    pen.fillStyle = colour;
    for (let x = 0; x < width; x++) {
      const size = Math.min(tops[x], fills[activity * width + x] * scale);
      if (size > 0.01) pen.fillRect(x, top + (tops[x] -= size), 1, size);
    }
  });
}

/**
 * The share of each column that any thread spent in GC.
 *
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} window
 * @param {number} width
 */
export function paintGc(canvas, window, width) {
  const [pen, shares] = [blankCanvas(canvas, width, STATES), new Float64Array(width)];
  eachSpan(window, width, (sample, left, right, density) => {
    if (activityOf(sample) === ACTIVITY.gc) spread(shares, 0, left, right, density);
  });
  pen.fillStyle = resolve("--gc");
  levels(shares).forEach((share, x) => {
    const size = share > 1e-9 ? Math.max(1, STATES * Math.min(1, share)) : 0;
    pen.fillRect(x, STATES - size, 1, size);
  });
}

/**
 * Paints a process's RSS, scaled from its lowest reading to its highest.
 *
 * @param {HTMLCanvasElement} canvas
 * @param {[time: number, bytes: number][]} readings
 * @param {number[]} window
 * @param {number} width
 */
export function paintRss(canvas, readings, [from, to], width) {
  const [pen, sizes] = [blankCanvas(canvas, width, 2 * STATES), readings.map((it) => it[1])];
  const [low, high] = [Math.min(...sizes), Math.max(...sizes)];
  for (const [time, bytes] of readings) {
    const share = (bytes - low) / (high - low || 1);
    pen.lineTo((width * (time - from)) / (to - from), 1 + (1 - share) * (2 * STATES - 2));
  }
  pen.strokeStyle = resolve("--request");
  pen.stroke();
}
