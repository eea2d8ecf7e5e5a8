// The tables of routes, of the slowest requests, of queries and of views.

import { NONE, column, data, ledgers } from "./data.js";
import { byId } from "./dom.js";
import { clock, counted, formatAmount } from "./format.js";
import { choice, choose, requestId, selectionKey } from "./selection.js";
import { eachPicked, sumOf } from "./sums.js";
import { EMPTY, about, amountCell, rowsOf, shareCell, showFact, showTable } from "./tables.js";

/** @type {[key: string, heading: string, parts: string[]][]} */
const TIME_KINDS = [
  ["cpu", "CPU", ["running", "native"]],
  ["gc", "GC", ["gc"]],
  ["gvl_wait", "GVL", ["gvl_wait"]],
  ["blocked", "blocked", ["blocked"]],
  ["cpu_wait", "no CPU", ["cpu_wait"]],
];

/** What a marker is, by the column `marks.kind`. */
export const MARK = { query: 0, cachedQuery: 1, view: 2, other: 3 };

/**
 * @param {number[]} requests
 * @param {string[]} names
 */
const requestSum = (requests, ...names) =>
  sumOf(
    names.map((name) => {
      const values = ledgers.requests.values(name);
      return requests.reduce((sum, request) => sum + values[request], 0);
    }),
  );

const [requestTimes, requestCounts] = ["time", "count"].map(ledgers.requests.values);

/** @param {number} request */
export const secondsOf = (request) => requestTimes[request] / requestCounts[request] / 1e9;

/**
 * @param {number} request
 * @param {string} name
 */
const recordOf = (request, name) => column(`records.${name}`)[ledgers.requests.key[request]];

/** @param {number} request */
export const requestName = (request) => data.strings[recordOf(request, "name")];

/** @param {number} request */
export const isSelectable = (request) => recordOf(request, "isWhole") === 1;

/** @param {number} request */
export function describeRequest(request) {
  return [
    clock(ledgers.requests.start[request], 0),
    requestName(request),
    recordOf(request, "status"),
    data.strings[recordOf(request, "exception")],
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {number} request */
export function chooseRequest(request) {
  choose({ request, from: null, to: null, threads: [], zoom: [] });
  byId("waterfall-section").scrollIntoView({ block: "nearest" });
}

/** Those in the selection, the shortest first. A chosen request has only those inside it. */
function pickedRequests() {
  const { start, length } = ledgers.requests;
  const end = (/** @type {number} */ request) => start[request] + length[request];
  /** @type {number[]} */
  const all = [];
  eachPicked(ledgers.requests, (it) => {
    const { request } = choice;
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
 * The means of the time in a queue, and of the queries.
 *
 * @param {number[]} requests
 */
function means(requests) {
  const mean = (/** @type {string} */ it) =>
    requestSum(requests, it) / requestSum(requests, `${it}Count`);
  const [queued, queries] = [mean("queued") / 1e9, mean("queries")];
  return [
    Number.isNaN(queued) ? EMPTY : amountCell(queued),
    Number.isNaN(queries) ? EMPTY : amountCell(queries, "samples"),
  ];
}

/** @type {[string, string][]} */
const REQUEST_COLUMNS = [
  ...TIME_KINDS.map(([key, heading]) => /** @type {[string, string]} */ ([key, heading])),
  ["queued", "queued"],
  ["queries", "queries"],
];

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
    columns: [
      ["count", "count"],
      ["p50", "p50"],
      ["p95", "p95"],
      ["p99", "p99"],
      ...REQUEST_COLUMNS,
    ],
    ...rowsOf(
      routes.sort((a, b) => b.time - a.time),
      ({ name, requests, time }) => ({
        cells: [
          amountCell(requestSum(requests, "count"), "samples"),
          ...[0.5, 0.95, 0.99].map((share) => amountCell(percentile(requests, share))),
          ...TIME_KINDS.map(([, , parts]) => shareCell(requestSum(requests, ...parts), time)),
          ...means(requests),
        ],
        name,
        isPicked: name === choice.route,
        pick: () => choose({ route: name === choice.route ? "" : name, request: NONE }),
      }),
    ),
  });
  showTable({
    key: "slowest_requests",
    title: choice.route ? `the slowest of ${choice.route}` : "slowest requests",
    columns: [["seconds", "took"], ...REQUEST_COLUMNS],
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
  const seconds = (/** @type {string[]} */ parts) => {
    return requestSum([request], ...parts) / requestCounts[request] / 1e9;
  };
  const cells = [["time"], ...TIME_KINDS.map((kind) => kind[2])].map((it) =>
    amountCell(seconds(it)),
  );
  const row = { cells: [...cells, ...means([request])], name: describeRequest(request) };
  if (!isSelectable(request)) {
    return { ...row, location: `${counted(requestCounts[request], "request")} of about then` };
  }
  const location = requestId(request).startsWith("#") ? "" : requestId(request);
  return {
    ...row,
    location,
    isPicked: request === choice.request,
    pick: () => chooseRequest(request),
  };
}

/** By place, the queries and the views in the selection. */
function sumMarkers() {
  const { key, thread, isMerged } = ledgers.markers;
  const [counts, times, numbers] = ["count", "time", "most"].map(ledgers.markers.values);
  const [kinds, places] = [column("marks.kind"), column("marks.place")];
  const blank = () => ({ count: 0, cached: 0, time: 0, most: 0, run: 0, thread: NONE });
  const [queries, views] = [0, 1].map(
    () => /** @type {Map<number, ReturnType<blank>>} */ (new Map()),
  );
  eachPicked(ledgers.markers, (entry, share) => {
    const [kind, place] = [kinds[key[entry]], places[key[entry]]];
    if (kind === MARK.other || share === 0) return;
    const groups = kind === MARK.view ? views : queries;
    const sums = groups.get(place) ?? blank();
    groups.set(place, sums);
    sums[kind === MARK.cachedQuery ? "cached" : "count"] += counts[entry];
    sums.time += (times[entry] * share) / 1e9;
    // A query's number counts from its request's start, which may be outside the selection.
    const goesOn = sums.thread === thread[entry] && numbers[entry] > 1;
    sums.run = isMerged[entry]
      ? numbers[entry]
      : Math.min(numbers[entry], goesOn ? sums.run + 1 : 1);
    [sums.thread, sums.most] = [thread[entry], Math.max(sums.most, sums.run)];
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
    title: "repeated queries",
    columns: [
      ["count", "sent"],
      ["total", "total"],
      ["most", "most a request"],
      ["cached", "cached"],
    ],
    ...rowsOf(
      queries.filter(([, sums]) => sums.most > 1),
      ([place, sums]) => ({
        cells: [number(sums.count), amountCell(sums.time), number(sums.most), number(sums.cached)],
        ...about(place),
      }),
    ),
  });
  showTable({
    key: "views",
    title: "views, with those inside them",
    columns: [
      ["count", "times"],
      ["total", "total"],
    ],
    first: 5,
    ...rowsOf(views, ([place, sums]) => ({
      cells: [number(sums.count), amountCell(sums.time)],
      ...about(place),
    })),
  });
}
