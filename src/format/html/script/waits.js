// The tables of threads and labels, of waits, and of who was in the way.

import { ACTIVITY, column, data, describeLabels, events, nameOf, threadName } from "./data.js";
import { schema } from "./data.js";
import { counted, formatAmount } from "./format.js";
import { choice, choose } from "./selection.js";
import { activitiesBy, activityOf, addTo, eachPicked, largestFirst } from "./sums.js";
import { nodeOf, sampleAmounts, sumOf } from "./sums.js";
import { about, amountCell, rowsOf, shareCell, showFact, showTable } from "./tables.js";

/** @typedef {import("./tables.js").Row} Row */

const MOST_DETAILS = 3;

/**
 * Selects threads, or with a modifier key, adds them. Picking them again deselects them.
 *
 * @param {number[]} threads
 * @param {MouseEvent} event
 */
export function pickThreads(threads, event) {
  const isAdding = event.shiftKey || event.ctrlKey || event.metaKey;
  const [present, own] = [new Set(choice.threads), new Set(threads)];
  const others = choice.threads.filter((thread) => !own.has(thread));
  const isPicked = threads.every((it) => present.has(it)) && (isAdding || others.length === 0);
  const kept = isAdding ? others : [];
  choose({ threads: isPicked ? kept : [...kept, ...threads], request: -1 });
}

/**
 * @param {string} key
 * @param {Map<number, Float64Array>} sums
 * @param {(group: number) => Omit<Row, "cells">} subject
 */
function drawActivities(key, sums, subject) {
  const busy = (/** @type {Float64Array} */ amounts) => sumOf(amounts) - amounts[ACTIVITY.idle];
  const rows = [...sums].sort((a, b) => busy(b[1]) - busy(a[1]));
  showTable({
    key,
    ...rowsOf(rows, ([group, amounts]) => ({
      cells: Object.fromEntries(
        schema.activities.map(([name], at) => [
          name,
          amountCell(amounts[at], data.unit ?? "samples"),
        ]),
      ),
      ...subject(group),
    })),
  });
}

/** Returns the selection's time in each activity. */
export function drawThreadsAndLabels() {
  const byThread = activitiesBy(events.samples.thread);
  drawActivities("threads", data.threads.length > 1 ? byThread : new Map(), (thread) => ({
    name: threadName(thread),
    isPicked: choice.threads.includes(thread),
    pick: (event) => pickThreads([thread], event),
  }));
  const byLabels = activitiesBy(events.samples.labels);
  byLabels.delete(0);
  drawActivities("labels", byLabels, (set) => {
    const isPicked = describeLabels(choice.labels) === describeLabels(data.labels[set]);
    const pick = () => choose({ labels: isPicked ? [] : data.labels[set] });
    return { name: describeLabels(data.labels[set]), isPicked, pick };
  });
  const times = schema.activities.map((_, at) => sumOf([...byThread.values()].map((it) => it[at])));
  return { times, threadCount: byThread.size };
}

/**
 * @param {number} seconds
 * @param {number} whole
 */
const timeCells = (seconds, whole, key = "waited") => ({
  [key]: amountCell(seconds),
  share: shareCell(seconds, whole),
});

/** @param {number} waited the selection's seconds of waiting for the GVL */
export function drawBlame(waited) {
  const [sums, times] = [new Map(), events.blame.values("time")];
  eachPicked(events.blame, (entry, share) => {
    addTo(sums, events.blame.key[entry], (times[entry] * share) / 1e9);
  });
  const remark = data.isBlameEstimated ? ", estimated from a sample of the holds" : "";
  showTable({
    key: "gvl_blame",
    title: schema.tables.gvl_blame.title + remark,
    ...rowsOf(waited > 0 ? largestFirst(sums) : [], ([place, seconds]) => {
      return { cells: timeCells(seconds, waited), ...about(place) };
    }),
  });
}

/** @param {number} set */
const forLabels = (set) => (set > 0 ? `, for ${describeLabels(data.labels[set])}` : "");

/**
 * @param {Float64Array} keys
 * @param {Float64Array} values
 */
const zipped = (keys, values) => new Map([...keys].map((key, index) => [key, values[index]]));

const waitSites = zipped(column("sites.node"), column("sites.place"));
const siteHasHolders = zipped(column("sites.place"), column("sites.hasHolders"));
const siteIsForThreads = zipped(column("sites.place"), column("sites.isForThreads"));
const parkingPlaces = zipped(column("parked.node"), column("parked.place"));

/**
 * Adds to the inner map for `outer`.
 *
 * @param {Map<number, Map<number, number>>} sums
 * @param {number | undefined} outer
 * @param {number} inner
 * @param {number} amount
 */
function addWithin(sums, outer, inner, amount) {
  if (outer === undefined || amount <= 0) return;
  sums.set(outer, addTo(sums.get(outer) ?? new Map(), inner, amount));
}

/**
 * The rows for the holders of the lock or pool that a site waited for.
 *
 * @param {Map<number, number>} holds seconds, by an index into the columns `holds`
 * @param {number} waited
 * @returns {[Omit<Row, "cells">, number][]}
 */
function holdersOf(holds, waited) {
  const [places, labels] = [column("holds.place"), column("holds.labels")];
  const [sums, shared] = [new Map(), new Map()];
  for (const [hold, seconds] of holds) {
    addTo(sums, places[hold], seconds);
    shared.set(
      places[hold],
      (shared.get(places[hold]) ?? labels[hold]) === labels[hold] ? labels[hold] : 0,
    );
  }
  return largestFirst(sums.set(null, waited - sumOf(holds.values()))).map(([place, seconds]) => {
    if (place === null) return [{ name: "holder unknown" }, seconds];
    const name = `held by ${nameOf(place)}${forLabels(shared.get(place))}`;
    return [{ ...about(place), name }, seconds];
  });
}

export function drawWaits() {
  const { samples, fibers, holders } = events;
  /** @type {Map<number, Map<number, number>>[]} */
  const [sites, held, parked] = [new Map(), new Map(), new Map()];
  sampleAmounts().forEach((amount, sample) => {
    if (amount === 0 || activityOf(sample) < ACTIVITY.blocked) return;
    if (activityOf(sample) === ACTIVITY.blocked) {
      addWithin(sites, waitSites.get(nodeOf(sample)), samples.labels[sample], amount);
    } else {
      addWithin(parked, parkingPlaces.get(nodeOf(sample)), samples.thread[sample], amount);
    }
  });
  const [ofFibers, ofHolders, waiters] = [
    fibers.values("time"),
    holders.values("time"),
    column("holds.node"),
  ];
  let inFibers = 0;
  eachPicked(fibers, (entry, share) => {
    const seconds = (ofFibers[entry] * share) / 1e9;
    addWithin(sites, waitSites.get(fibers.key[entry]), fibers.labels[entry], seconds);
    inFibers += seconds;
  });
  eachPicked(holders, (entry, share) => {
    const hold = holders.key[entry];
    addWithin(held, waitSites.get(waiters[hold]), hold, (ofHolders[entry] * share) / 1e9);
  });
  const text = `${formatAmount(inFibers)} blocked, beside their threads' time`;
  showFact("fiber_waits", "Fibers", inFibers > 0 ? text : "");
  showTable({ key: "wait_sites", ...rowsOf(waitRows(sites, held), (row) => row) });
  showTable({ key: "parked", ...rowsOf(parkedRows(parked), (row) => row) });
}

/** @param {Map<number, Map<number, number>>} sums */
function outerTotals(sums) {
  const totals = largestFirst(new Map([...sums].map(([key, it]) => [key, sumOf(it.values())])));
  return { totals, whole: sumOf(totals.map(([, seconds]) => seconds)) };
}

/**
 * @param {Map<number, Map<number, number>>} sites seconds by site and labels
 * @param {Map<number, Map<number, number>>} held seconds by site and hold
 */
function waitRows(sites, held) {
  const { totals, whole } = outerTotals(sites);
  totals.sort(([a], [b]) => Number(siteIsForThreads.get(a)) - Number(siteIsForThreads.get(b)));
  return totals.flatMap(([site, waited]) => {
    const sets = largestFirst(sites.get(site) ?? new Map());
    const name = nameOf(site) + (sets.length === 1 ? forLabels(sets[0][0]) : "");
    /** @type {[Omit<Row, "cells">, number][][]} */
    const details = [
      siteHasHolders.get(site) ? holdersOf(held.get(site) ?? new Map(), waited) : [],
      sets
        .filter(() => sets.length > 1)
        .map(([set, seconds]) => {
          return [{ name: set > 0 ? forLabels(set).slice(2) : "with no labels" }, seconds];
        }),
    ];
    const shown = details.flatMap((parts) => {
      return parts
        .filter(([, seconds]) => seconds >= schema.leastDetail * waited)
        .slice(0, MOST_DETAILS);
    });
    return [
      { cells: timeCells(waited, whole), ...about(site), name },
      ...shown.map(([row, seconds]) => ({
        cells: timeCells(seconds, waited),
        ...row,
        isDetail: true,
      })),
    ];
  });
}

/** @param {Map<number, Map<number, number>>} parked seconds by place and thread */
function parkedRows(parked) {
  const { totals, whole } = outerTotals(parked);
  return totals.map(([place, seconds]) => {
    const threads = largestFirst(parked.get(place) ?? new Map());
    const names = new Set(
      threads.slice(0, schema.namedThreads).map(([thread]) => data.threads[thread][0]),
    );
    const list = [...names, ...(threads.length > schema.namedThreads ? ["…"] : [])].join(", ");
    const name = `${counted(threads.length, "thread")} ${nameOf(place)}: ${list}`;
    return { cells: timeCells(seconds, whole, "idle"), ...about(place), name };
  });
}
