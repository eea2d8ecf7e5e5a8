// The tables of routes, of the slowest requests, of queries and of views.

import { MARK, NONE, column, data, events, schema } from "./data.js";
import { goTo } from "./dom.js";
import { clock, counted, formatAmount } from "./format.js";
import {
  NOTHING_SELECTED,
  choice,
  choose,
  requestId,
  requestWithId,
  selectionKey,
} from "./selection.js";
import { eachPicked, sumOf } from "./sums.js";
import { about, amountCell, rowsOf, shareCell, showFact, showTable } from "./tables.js";

/**
 * @param {number[]} requests
 * @param {string[]} names
 */
const requestSum = (requests, ...names) =>
  sumOf(
    names.map((name) => {
      const values = events.requests.values(name);
      return requests.reduce((sum, request) => sum + values[request], 0);
    }),
  );

const [requestTimes, requestCounts] = ["time", "count"].map(events.requests.values);

/** @param {number} request */
export const secondsOf = (request) => requestTimes[request] / requestCounts[request] / 1e9;

/**
 * @param {number} request
 * @param {string} name
 */
const recordOf = (request, name) => column(`records.${name}`)[events.requests.key[request]];

/** @param {number} request */
export const requestName = (request) => data.strings[recordOf(request, "name")];

/** @param {number} request */
export const isSelectable = (request) => recordOf(request, "isWhole") === 1;

/** @param {number} request */
export function describeRequest(request) {
  return [
    clock(events.requests.start[request], 0),
    requestName(request),
    recordOf(request, "status"),
    data.strings[recordOf(request, "outcome")],
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {number} request */
export function chooseRequest(request) {
  const route = choice.route === requestName(request) ? choice.route : "";
  choose({ ...NOTHING_SELECTED, state: choice.state, route, request, zoom: [] });
  goTo("waterfall-section");
}

/**
 * What a click does on a written row that has a request's id.
 *
 * @param {import("./written.js").WrittenRow} row
 */
export function pickOfRequest({ request: id }) {
  const request = id === undefined ? NONE : requestWithId(id);
  return request === NONE ? undefined : () => chooseRequest(request);
}

/** The selected requests, shortest first. Choosing a request selects only the requests inside it. */
function pickedRequests() {
  const { start, length } = events.requests;
  const end = (/** @type {number} */ request) => start[request] + length[request];
  /** @type {number[]} */
  const all = [];
  eachPicked(events.requests, (it) => {
    const { request } = choice;
    if (!recordOf(it, "isOfRoute")) return;
    if (request === NONE || (start[it] >= start[request] && end(it) <= end(request))) all.push(it);
  });
  return all.sort((a, b) => secondsOf(a) - secondsOf(b) || start[b] - start[a]);
}

/**
 * @param {number[]} requests the shortest first
 * @param {number} share
 */
function percentile(requests, share) {
  const wanted = share * requestSum(requests, "count");
  let count = 0;
  const found = requests.find((request) => (count += requestCounts[request]) >= wanted);
  return secondsOf(found ?? requests[requests.length - 1]);
}

/**
 * The cells that a route and a request both have: each kind of time, and two means.
 *
 * @param {number[]} requests
 * @param {(nanoseconds: number) => import("./tables.js").Cell} timeCell
 */
function costCells(requests, timeCell) {
  const mean = (/** @type {string} */ it) =>
    requestSum(requests, it) / requestSum(requests, `${it}Count`);
  const [queued, queries] = [mean("queued") / 1e9, mean("queries")];
  const times = schema.timeKinds.map(([key, parts]) => [
    key,
    timeCell(requestSum(requests, ...parts)),
  ]);
  return {
    ...Object.fromEntries(times),
    queued: Number.isNaN(queued) ? null : amountCell(queued),
    queries: Number.isNaN(queries) ? null : amountCell(queries, "samples"),
  };
}

export function drawRequests() {
  const all = pickedRequests();
  const routes = [...Map.groupBy(all, requestName)].map(([name, requests]) => {
    return { name, requests, time: requestSum(requests, "time") };
  });
  const count = requestSum(all, "count");
  const text =
    count > 0 ? `${formatAmount(count, "samples")}, with ${counted(routes.length, "name")}` : "";
  showFact("requests", "Requests", selectionKey() ? text : null);
  showTable({
    key: "routes",
    title: "routes and jobs",
    ...rowsOf(
      routes.sort((a, b) => b.time - a.time),
      ({ name, requests, time }) => ({
        cells: {
          count: amountCell(requestSum(requests, "count"), "samples"),
          p50: amountCell(percentile(requests, 0.5)),
          p95: amountCell(percentile(requests, 0.95)),
          p99: amountCell(percentile(requests, 0.99)),
          ...costCells(requests, (part) => shareCell(part, time)),
        },
        name,
        isPicked: name === choice.route,
        pick: () => choose({ route: name === choice.route ? "" : name, request: NONE }),
      }),
    ),
  });
  showTable({
    key: "slowest_requests",
    title:
      choice.route && choice.request === NONE
        ? `the slowest of ${choice.route}`
        : "slowest requests",
    first: choice.route ? 10 : 5,
    ...rowsOf(all.toReversed(), slowRow),
  });
  return all.length;
}

/**
 * @param {number} request
 * @returns {import("./tables.js").Row}
 */
function slowRow(request) {
  const costs = costCells([request], (part) => amountCell(part / requestCounts[request] / 1e9));
  const cells = { seconds: amountCell(secondsOf(request)), ...costs };
  const row = { cells, name: describeRequest(request) };
  if (!isSelectable(request)) {
    return { ...row, location: `${counted(requestCounts[request], "request")} at about that time` };
  }
  return {
    ...row,
    location: requestId(request),
    isPicked: request === choice.request,
    pick: () => chooseRequest(request),
  };
}

/** By place, the queries and the views in the selection. */
function sumMarkers() {
  const { key, thread, isMerged } = events.markers;
  const [counts, times, numbers] = ["count", "time", "most"].map(events.markers.values);
  const [kinds, places] = [column("marks.kind"), column("marks.place")];
  const blank = () => ({ count: 0, cached: 0, time: 0, most: 0, run: 0, thread: NONE });
  const [queries, views] = [0, 1].map(
    () => /** @type {Map<number, ReturnType<blank>>} */ (new Map()),
  );
  eachPicked(events.markers, (entry, share) => {
    const [kind, place] = [kinds[key[entry]], places[key[entry]]];
    if (kind === MARK.other || share === 0) return;
    const groups = kind === MARK.view ? views : queries;
    const sums = groups.get(place) ?? blank();
    groups.set(place, sums);
    sums[kind === MARK.cachedQuery ? "cached" : "count"] += counts[entry];
    sums.time += (times[entry] * share) / 1e9;
    // A query's number counts from its request's start, which may be outside the selection.
    // It is zero where the request isn't known yet, or there is none.
    const goesOn = sums.thread === thread[entry] && numbers[entry] !== 1;
    sums.run = isMerged[entry] ? numbers[entry] : goesOn ? sums.run + 1 : 1;
    sums.most = Math.max(sums.most, Math.min(numbers[entry], sums.run));
    sums.thread = thread[entry];
  });
  return [queries, views].map((groups) => [...groups].sort((a, b) => b[1].time - a[1].time));
}

export function drawQueriesAndViews() {
  const [queries, views] = sumMarkers();
  const [count, cached, time] = /** @type {const} */ (["count", "cached", "time"]).map((name) => {
    return sumOf(queries.map(([, sums]) => sums[name]));
  });
  const fromCache =
    cached > 0 ? `, and ${formatAmount(cached, "samples")} from the query cache` : "";
  const text = `${counted(count, "query", "queries")} in ${formatAmount(time)}${fromCache}`;
  showFact("sql", "SQL", queries.length > 0 ? text : "");
  const number = (/** @type {number} */ value) => amountCell(value, "samples");
  showTable({
    key: "queries",
    ...rowsOf(
      queries.filter(([, sums]) => sums.most > 1),
      ([place, sums]) => ({
        cells: {
          count: number(sums.count),
          total: amountCell(sums.time),
          most: number(sums.most),
          cached: number(sums.cached),
        },
        ...about(place),
      }),
    ),
  });
  showTable({
    key: "views",
    first: 5,
    ...rowsOf(views, ([place, sums]) => ({
      cells: { count: number(sums.count), total: amountCell(sums.time) },
      ...about(place),
    })),
  });
}
