// Picks the entries of an event table that are in the selection, as the terminal's filters do.

import { ACTIVITY, NONE, SCOPES, column, data, events, nodeCount, schema } from "./data.js";
import { cached, choice, selectionKey } from "./selection.js";

/** @typedef {import("./data.js").EventTable} EventTable */
/** @typedef {import("./data.js").Label} Label */

const activityCount = schema.activities.length;

/** The labels that a sample must have. A chosen request is narrower than any route. */
export function wantedLabels() {
  const route = choice.request === NONE ? choice.route : "";
  const ofRoute = data.routes.find(([name]) => name === route)?.[1] ?? [];
  return [...choice.labels, ...ofRoute];
}

/**
 * A request selects its thread from its start to its end. If other requests overlap it there, as
 * fibers' do, it also selects its labels.
 *
 * @param {number} request
 */
function extentOf(request) {
  const { thread, start, length, labels } = events.requests;
  const [from, to] = [start[request], start[request] + length[request]];
  const isShared = start.some((begin, other) => {
    const end = begin + length[other];
    return (
      thread[other] === thread[request] && begin <= to && end >= from && (begin < from || end > to)
    );
  });
  const own = isShared ? data.labels[labels[request]] : [];
  return { from, to, threads: [thread[request]], labels: own };
}

/** The selection. An edge at the profile's start or end cuts nothing, so it is infinite here. */
export const picked = cached(selectionKey, () => selectionOf(choice.request));

/**
 * What the choice would pick with that request, or with none.
 *
 * @param {number} request
 */
export function selectionOf(request) {
  const extent = request === NONE ? { ...choice, labels: [] } : extentOf(request);
  const wanted = [...wantedLabels(), ...extent.labels];
  const hasAll = (/** @type {Label[]} */ set) =>
    wanted.every(([name, value]) => {
      return set.some((label) => label[0] === name && label[1] === value);
    });
  const threads = new Uint8Array(data.threads.length).fill(extent.threads.length === 0 ? 1 : 0);
  extent.threads.forEach((thread) => (threads[thread] = 1));
  return {
    from: extent.from !== null && extent.from > 0 ? extent.from : -Infinity,
    to: extent.to !== null && extent.to < data.duration ? extent.to : Infinity,
    threads,
    sets: Uint8Array.from(data.labels, (set) => (hasAll(set) ? 1 : 0)),
    // A request's own events are never summed, so a summed entry is another's, wherever it lies.
    hasMerged: request === NONE,
  };
}

/**
 * Calls `take` with each entry that is in the selection, and the share of its length that is.
 *
 * @param {EventTable} table
 * @param {(entry: number, share: number) => void} take
 */
export function eachPicked(table, take, selection = picked()) {
  const { size, thread, labels, start, length, isMerged } = table;
  const { from, to, threads, sets, hasMerged } = selection;
  for (let entry = 0; entry < size; entry++) {
    if (!hasMerged && isMerged[entry]) continue;
    const end = start[entry] + length[entry];
    if (end < from || start[entry] > to || !threads[thread[entry]] || !sets[labels[entry]])
      continue;
    const inside = Math.min(end, to) - Math.max(start[entry], from);
    take(entry, length[entry] > 0 ? inside / length[entry] : 1);
  }
}

/** @param {number} sample */
export const activityOf = (sample) => events.samples.key[sample] % activityCount;

/** @param {number} sample */
export const nodeOf = (sample) => Math.floor(events.samples.key[sample] / activityCount);

/** By sample, the amount that is in the selection. A wait that crosses an edge keeps whole ticks. */
export const sampleAmounts = cached(selectionKey, () => {
  const weights = events.samples.values("weight");
  const amounts = new Float64Array(weights.length);
  const perTick = data.unit === "seconds" ? data.interval / 1e9 : 1;
  eachPicked(events.samples, (sample, share) => {
    amounts[sample] = Math.floor(weights[sample] * share + 0.5 + 1e-9) * perTick;
  });
  return amounts;
});

/**
 * Each group's amount in each activity. A sample's time without a CPU is an activity of its own.
 *
 * @param {Float64Array} groups by sample
 */
export function activitiesBy(groups) {
  /** @type {Map<number, Float64Array>} */
  const sums = new Map();
  const [weights, cpuWaits] = ["weight", "cpuWait"].map(events.samples.values);
  sampleAmounts().forEach((amount, sample) => {
    if (amount === 0) return;
    let sum = sums.get(groups[sample]);
    if (!sum) sums.set(groups[sample], (sum = new Float64Array(activityCount)));
    const lost = cpuWaits[sample] && (amount * cpuWaits[sample]) / weights[sample] / data.interval;
    sum[activityOf(sample)] += amount - lost;
    sum[ACTIVITY.cpu_wait] += lost;
  });
  return sums;
}

/**
 * What a graph or a table is made from.
 *
 * @typedef {object} Weights
 * @property {import("./data.js").Unit} unit
 * @property {Float64Array} own by node
 * @property {Float64Array} part by node: of time, what was in GC, and of objects, their count
 * @property {number} whole
 * @property {boolean} hasGc whether GC is told from other time
 */

/**
 * @param {string} scope
 * @returns {Weights}
 */
export function timeWeights(scope) {
  const [own, part] = [new Float64Array(nodeCount), new Float64Array(nodeCount)];
  const [counts, seen] = [new Uint8Array(activityCount), new Uint8Array(activityCount)];
  SCOPES[data.unit === "seconds" ? scope : "all"].activities.forEach(
    (activity) => (counts[activity] = 1),
  );
  const amounts = sampleAmounts();
  let whole = 0;
  for (let sample = 0; sample < amounts.length; sample++) {
    const activity = activityOf(sample);
    if (amounts[sample] === 0 || !counts[activity]) continue;
    own[nodeOf(sample)] += amounts[sample];
    if (activity === ACTIVITY.gc) part[nodeOf(sample)] += amounts[sample];
    whole += amounts[sample];
    seen[activity] = 1;
  }
  const usesCpu = SCOPES.cpu.activities.some((activity) => seen[activity]);
  const hasOther = seen.some((isSeen, activity) => isSeen && activity !== ACTIVITY.gc);
  const unit = data.unit ?? "samples";
  return { unit, own, part, whole, hasGc: unit === "seconds" && usesCpu && hasOther };
}

/** @param {number} index */
export const classNamed = (index) => data.strings[column("classes.name")[index]];

/** The objects of the chosen class, and by class, the size and the count of all in the selection. */
export const objectWeights = cached(selectionKey, () => {
  const [own, part] = [new Float64Array(nodeCount), new Float64Array(nodeCount)];
  const classes = Array.from({ length: data.classCount }, () => ({ size: 0, count: 0 }));
  const isChosen = classes.map((_, it) => ["", classNamed(it)].includes(choice.className));
  const [sizes, counts, ofLines, ofAll] = ["size", "count", "lineVariance", "variance"].map(
    events.objects.values,
  );
  const variances = new Float64Array(data.objects.hasMargin ? nodeCount : 0);
  let [whole, variance] = [0, 0];
  eachPicked(events.objects, (entry) => {
    const key = events.objects.key[entry];
    const [node, index] = [Math.floor(key / data.classCount), key % data.classCount];
    const [size, count] = [sizes[entry] / schema.objectParts, counts[entry] / schema.objectParts];
    classes[index].size += size;
    classes[index].count += count;
    if (!isChosen[index]) return;
    own[node] += size;
    part[node] += count;
    whole += size;
    if (data.objects.hasMargin) variances[node] += ofLines[entry];
    variance += ofAll[entry];
  });
  return {
    unit: data.objectUnit ?? "bytes",
    own,
    part,
    whole,
    hasGc: false,
    classes,
    variances,
    variance,
  };
});

export const showsObjects = () => data.unit === null || choice.objects;

/** Such as `String, allocated`. */
export function objectsTitle() {
  const verb = data.objects.fact[0];
  return `${choice.className || (verb === "live" ? "blocks" : "objects")}, ${verb}`;
}

/**
 * The weights of whatever the graph shows. Without a chosen state, time is that of `scope`.
 *
 * @param {string} scope
 * @returns {Weights}
 */
export function shownWeights(scope) {
  return showsObjects() ? objectWeights() : timeWeights(choice.state || scope);
}

/**
 * Adds to what a map has for a key.
 *
 * @template Key
 * @param {Map<Key, number>} sums
 * @param {Key} key
 * @param {number} amount
 */
export const addTo = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);

/**
 * @template Key
 * @param {Map<Key, number>} sums
 */
export const largestFirst = (sums) =>
  [...sums].filter((it) => it[1] > 0).sort((a, b) => b[1] - a[1]);

/** @param {Iterable<number>} amounts */
export function sumOf(amounts) {
  let sum = 0;
  for (const amount of amounts) sum += amount;
  return sum;
}
