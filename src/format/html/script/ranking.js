// Ranks methods or lines by weight, as `analysis/ranking.rs` does.

import { NONE, data, nodeCount, ofFrames, parents, placeCount } from "./data.js";

/** @typedef {import("./sums.js").Weights} Weights */

/**
 * @typedef {object} Rank
 * @property {number} place
 * @property {number} own with the place as the leaf
 * @property {number} part as in the weights
 * @property {number} total with the place anywhere on the stack; recursion counts once
 */

/**
 * Each value and all that are under it.
 *
 * @param {Float64Array} own
 * @param {ArrayLike<number>} above each one's parent, which has a lower index, or NONE
 */
export function subtreeSums(own, above) {
  const totals = own.slice();
  for (let at = totals.length - 1; at >= 0; at--) {
    if (above[at] !== NONE) totals[above[at]] += totals[at];
  }
  return totals;
}

/**
 * By node, whether it has a place that none of its callers has.
 *
 * @param {Int32Array} places by node
 */
function findOutermost(places) {
  const [firstChild, nextSibling] = [0, 1].map(() => new Int32Array(nodeCount).fill(NONE));
  const [isOutermost, isOpen] = [new Uint8Array(nodeCount), new Uint8Array(placeCount)];
  /** @type {number[]} */
  const steps = [];
  for (let node = 0; node < nodeCount; node++) {
    if (parents[node] === NONE) steps.push(node);
    else [nextSibling[node], firstChild[parents[node]]] = [firstChild[parents[node]], node];
  }
  // A negative step leaves a place.
  for (let step; (step = steps.pop()) !== undefined; ) {
    if (step < 0) {
      isOpen[~step] = 0;
      continue;
    }
    if (places[step] !== NONE && !isOpen[places[step]]) {
      isOutermost[step] = isOpen[places[step]] = 1;
      steps.push(~places[step]);
    }
    for (let child = firstChild[step]; child !== NONE; child = nextSibling[child])
      steps.push(child);
  }
  return isOutermost;
}

/** @type {Map<string, { places: Int32Array, owners: Int32Array, isOutermost: Uint8Array }>} */
const groupings = new Map();

/**
 * By node: its own place or NONE, and the place that gets its weight.
 *
 * @param {"method" | "codeLine" | "appLine"} name
 */
export function groupingBy(name) {
  let found = groupings.get(name);
  if (!found) {
    const places = ofFrames(name);
    const owners = places.slice();
    const outside = data.outside[name === "appLine" ? 1 : 0];
    owners.forEach((place, node) => {
      if (place === NONE) owners[node] = parents[node] === NONE ? outside : owners[parents[node]];
    });
    groupings.set(name, (found = { places, owners, isOutermost: findOutermost(places) }));
  }
  return found;
}

/**
 * Every place that has some weight, by its own, largest first.
 *
 * @param {Weights} weights
 * @param {"method" | "codeLine" | "appLine"} name
 * @returns {Rank[]}
 */
export function rank(weights, name) {
  const { places, owners, isOutermost } = groupingBy(name);
  const [own, part, total] = [0, 1, 2].map(() => new Float64Array(placeCount));
  const totals = subtreeSums(weights.own, parents);
  for (let node = 0; node < nodeCount; node++) {
    if (totals[node] === 0) continue;
    own[owners[node]] += weights.own[node];
    part[owners[node]] += weights.part[node];
    if (isOutermost[node]) total[places[node]] += totals[node];
  }
  const rows = [];
  for (let place = 0; place < placeCount; place++) {
    const whole = Math.max(total[place], own[place]);
    if (whole > 0) rows.push({ place, own: own[place], part: part[place], total: whole });
  }
  return rows.sort((a, b) => b.own - a.own || b.total - a.total);
}
