// All that the reader has chosen. It lives in the URL, so reload, Back and a link show the same.

import { NONE, SCOPES, column, data, events, placeCount } from "./data.js";
import { keepingFocus } from "./dom.js";

/** @typedef {import("./data.js").Label} Label */

/**
 * @typedef {object} Choice
 * @property {number | null} from nanoseconds since the start
 * @property {number | null} to
 * @property {number[]} threads
 * @property {Label[]} labels
 * @property {string} route
 * @property {number} request an entry of the event table of requests
 * @property {string} state a key of SCOPES, or empty for each part's own default
 * @property {string} className
 * @property {boolean} objects the graph is of allocations, and not of time
 * @property {boolean} everything no frame is folded
 * @property {boolean} inverted
 * @property {number[]} opened a node of each fold that is open
 * @property {number[]} zoom the places on the path to the widest frame
 * @property {number} method a place
 * @property {string} search
 * @property {number[]} window the ends of the timeline, or none
 */

/**
 * The part of a choice that picks what is summed.
 *
 * @type {Partial<Choice>}
 */
export const NOTHING_SELECTED = Object.freeze({
  from: null,
  to: null,
  threads: [],
  labels: [],
  route: "",
  request: NONE,
  state: "",
  className: "",
});

/**
 * @param {number} request
 * @returns {string | undefined}
 */
export const requestId = (request) =>
  data.strings[column("records.id")[events.requests.key[request]]];

/** By id, the request that `--request` finds, which is the longest. */
const byRequestId = cached(
  () => null,
  () => {
    const { key, length } = events.requests;
    const all = [...key.keys()].filter((it) => requestId(it) !== undefined);
    return new Map(all.sort((a, b) => length[a] - length[b]).map((it) => [requestId(it), it]));
  },
);

/** @param {string | undefined} id */
export const requestWithId = (id) => byRequestId().get(id) ?? NONE;

/**
 * A request's id, or if that finds another or there is none, its number.
 *
 * @param {number} request
 */
function requestKey(request) {
  const id = requestId(request);
  return id !== undefined && requestWithId(id) === request ? id : `#${request}`;
}

/** @param {string} key */
function findRequest(key) {
  const number = Number(key.match(/^#(\d+)$/)?.[1]);
  const isWhole = column("records.isWhole")[events.requests.key[number]] === 1;
  return isWhole && requestKey(number) === key ? number : requestWithId(key);
}

/**
 * Reads a choice from the URL, and ignores its invalid parts.
 *
 * @returns {Choice}
 */
function readUrl() {
  const query = new URLSearchParams(location.hash.slice(1));
  const text = (/** @type {string} */ name) => query.get(name) ?? "";
  const time = (/** @type {string} */ seconds) => {
    const value = parseFloat(seconds) * 1e9;
    return data.duration > 0 && Number.isFinite(value) ? snap(value) : null;
  };
  const indexes = (/** @type {string} */ name, /** @type {number} */ count) => {
    return (text(name).match(/\d+/g) ?? []).map(Number).filter((index) => index < count);
  };
  const ends = text("window")
    .split("-")
    .flatMap((seconds) => time(seconds) ?? []);
  const states = data.scopes.length > 0 ? data.scopes : Object.keys(SCOPES);
  const [from, to] = [time(text("from")), time(text("to"))];
  return {
    ...(isBackwards(from, to) ? { from: null, to: null } : { from, to }),
    threads: indexes("threads", data.threads.length),
    labels: query.getAll("label").map((pair) => {
      const [name, ...rest] = pair.split("=");
      return [name, rest.join("=")];
    }),
    route: text("route"),
    request: query.has("request") ? findRequest(text("request")) : NONE,
    state: data.unit === "seconds" && states.includes(text("state")) ? text("state") : "",
    className: text("class"),
    objects: query.has("objects") && data.objectUnit !== null,
    everything: query.has("everything"),
    inverted: query.has("inverted"),
    opened: indexes("opened", Infinity),
    zoom: indexes("zoom", placeCount),
    method: indexes("method", placeCount)[0] ?? NONE,
    search: text("search"),
    window: ends.length === 2 && ends[0] < ends[1] ? ends : [],
  };
}

function urlOfChoice() {
  const seconds = (/** @type {number | null} */ time) => (time === null ? "" : String(time / 1e9));
  const flag = (/** @type {boolean} */ isSet) => (isSet ? "1" : "");
  const pairs = [
    ["from", seconds(choice.from)],
    ["to", seconds(choice.to)],
    ["threads", choice.threads.join(".")],
    ...choice.labels.map((label) => ["label", label.join("=")]),
    ["route", choice.route],
    ["request", choice.request === NONE ? "" : requestKey(choice.request)],
    ["state", choice.state],
    ["class", choice.className],
    ["objects", flag(choice.objects)],
    ["everything", flag(choice.everything)],
    ["inverted", flag(choice.inverted)],
    ["opened", choice.opened.join(".")],
    ["zoom", choice.zoom.join(".")],
    ["method", choice.method === NONE ? "" : String(choice.method)],
    ["search", choice.search],
    ["window", choice.window.map(seconds).join("-")],
  ];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
}

/**
 * The nearest time that a selection can begin or end at.
 *
 * @param {number} time
 */
export function snap(time) {
  const step = data.step || 1000;
  return time >= data.duration
    ? data.duration
    : Math.min(Math.max(0, Math.round(time / step) * step), data.duration);
}

/**
 * @param {number | null} from
 * @param {number | null} to
 */
export const isBackwards = (from, to) => (from ?? 0) >= (to ?? (data.duration || Infinity));

export const choice = readUrl();

let onChoice = () => {};

/**
 * Calls `draw` now, and after each change.
 *
 * @param {() => void} draw
 */
export function follow(draw) {
  onChoice = () => keepingFocus(draw);
  addEventListener("popstate", () => {
    Object.assign(choice, readUrl());
    onChoice();
  });
  draw();
}

/**
 * @param {Partial<Choice>} changes
 * @param {boolean} isStep whether Back undoes it, and not what came before it too
 */
export function choose(changes, isStep = true) {
  Object.assign(choice, changes);
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", urlOfChoice());
  } catch {
    // A sandboxed frame has no history, and a browser limits how often it may change.
  }
  onChoice();
}

/** The part of the choice that picks entries, as text that changes when it does. */
export function selectionKey() {
  const { from, to, threads, labels, route, request, className } = choice;
  const isWhole =
    from === null &&
    to === null &&
    request === NONE &&
    threads.length + labels.length === 0 &&
    route + className === "";
  return isWhole ? "" : JSON.stringify([from, to, threads, labels, route, request, className]);
}

/**
 * A function that calls `compute` again only if `key` gives something else than the last time.
 *
 * @template T
 * @param {() => unknown} key
 * @param {() => T} compute
 */
export function cached(key, compute) {
  /** @type {[string, T] | null} */
  let last = null;
  return () => {
    const present = JSON.stringify(key());
    if (last?.[0] !== present) last = [present, compute()];
    return last[1];
  };
}
