// The shape of the flame graph: stacks by method, with library frames and recursion folded.

import { NONE, column, data, isComparison, nodeCount, originOf, schema } from "./data.js";
import { parents, placeCount, shownPlaces } from "./data.js";
import { subtreeSums } from "./ranking.js";
import { cached, choice, selectionKey } from "./selection.js";
import { shownWeights } from "./sums.js";

const ROOT = 0;

/** Library frames are folded only if the profile has application frames. */
const hasApplication = data.mode !== "heap" && shownPlaces.some((it) => originOf(it) === "app");
const isLibrary = Uint8Array.from({ length: placeCount }, (_, place) => {
  return hasApplication && !["app", "profiler"].includes(originOf(place)) ? 1 : 0;
});

/** The graph's slots are numbered so that a parent comes before its children. */
class Shape {
  /** @type {number[]} */ above = [NONE];
  /** @type {number[]} */ places = [NONE];
  /** By slot, the first node in it. */
  firsts = [NONE];
  /** By slot, whether the slot folds the library frames under it, and whether it has any. */
  isFold = [false];
  hidesFrames = [false];
  /** By slot, whether it would be a fold if the reader hadn't opened it. */
  isOpened = [false];
  /** By node. */
  slots = new Int32Array(nodeCount);
  /** @type {Map<number, number>} */ #children = new Map();
  #opened = new Set(choice.opened);

  constructor() {
    for (let node = 0; node < nodeCount; node++) {
      const [up, place] = [this.slotAbove(node), shownPlaces[node]];
      if (this.isFold[up] && isLibrary[place]) {
        this.hidesFrames[up] ||= place !== this.places[up];
        this.slots[node] = up;
        continue;
      }
      const key = up * placeCount + place;
      let slot = this.#children.get(key);
      if (slot === undefined) {
        slot = this.#recursion(up, place) ?? this.#add(up, place, node);
        this.#children.set(key, slot);
      }
      this.slots[node] = slot;
    }
  }

  /** @param {number} node */
  slotAbove(node) {
    return parents[node] === NONE ? ROOT : this.slots[parents[node]];
  }

  /**
   * @param {number} up
   * @param {number} place
   * @param {number} node
   */
  #add(up, place, node) {
    const beginsRun = isLibrary[place] === 1 && !isLibrary[this.places[up]];
    const folds = beginsRun && !choice.everything;
    this.isFold.push(folds && !this.#opened.has(node));
    this.isOpened.push(folds && this.#opened.has(node));
    this.hidesFrames.push(false);
    this.places.push(place);
    this.firsts.push(node);
    return this.above.push(up) - 1;
  }

  /**
   * The slot that a call goes back to, if a method calls itself, or makes a call that is already
   * further up the stack.
   *
   * @param {number} up
   * @param {number} place
   */
  #recursion(up, place) {
    if (choice.everything || data.mode === "heap") return undefined;
    const unfolded = (/** @type {number} */ slot) => (this.isFold[slot] ? this.above[slot] : slot);
    const caller = unfolded(up);
    if (this.places[caller] === place) return caller;
    for (let slot = caller; slot !== ROOT && !isLibrary[place]; slot = this.above[slot]) {
      const isSameCall =
        this.places[slot] === place &&
        this.places[unfolded(this.above[slot])] === this.places[caller];
      if (isSameCall) return slot;
    }
    return undefined;
  }

  /** @param {Float64Array} byNode */
  bySlot(byNode) {
    const sums = new Float64Array(this.above.length);
    this.slots.forEach((slot, node) => (sums[slot] += byNode[node]));
    return sums;
  }
}

export const shape = cached(
  () => [choice.everything, choice.opened],
  () => new Shape(),
);

/**
 * By node, its own weight on one side of a comparison.
 *
 * @param {"before" | "after"} side
 */
function sideWeights(side) {
  const totals = column(`${choice.state || data.scopes[0]}.${side}`);
  const own = new Float64Array(nodeCount);
  totals.forEach((total, node) => {
    own[node] += total;
    if (parents[node] !== NONE) own[parents[node]] -= total;
  });
  return own.map((amount) => amount / schema.comparisonParts);
}

/** By node, the weight that the graph draws, and of a comparison, that of the first side. */
export const graphWeights = cached(
  () => [selectionKey(), choice.state, choice.objects],
  () => {
    if (!isComparison) return { ...shownWeights("active"), before: null };
    const own = sideWeights("after");
    const whole = own.reduce((sum, amount) => sum + amount, 0);
    const unit = data.unit ?? "samples";
    return { unit, own, part: own, whole, hasGc: false, before: sideWeights("before") };
  },
);

/** A frame that can be drawn. It finds its children when they are first wanted. */
export class Box {
  /** @type {Box[] | null} */ #children = null;
  /** In a comparison: its weight on the first side, and whether the change is more than noise. */
  before = 0;
  isReal = false;

  /**
   * @param {Box | null} parent
   * @param {number} slot
   * @param {number} weight
   * @param {(box: Box) => Box[]} find
   */
  constructor(parent, slot, weight, find) {
    this.parent = parent;
    this.slot = slot;
    this.place = shape().places[slot];
    this.weight = weight;
    this.find = find;
  }

  get children() {
    return (this.#children ??= this.find(this).sort((a, b) => b.weight - a.weight));
  }

  /** The places from the root's child down to this box. */
  get path() {
    const places = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) places.push(box.place);
    return places.reverse();
  }

  /**
   * The deepest box that exists on a path.
   *
   * @param {number[]} path
   */
  descend(path) {
    let box = /** @type {Box} */ (this);
    for (const place of path) {
      const next = box.children.find((child) => child.place === place);
      if (!next) break;
      box = next;
    }
    return box;
  }
}

/** By slot, whether any stack that enters it changed by more than noise. */
function realChanges() {
  const isReal = new Uint8Array(shape().above.length);
  const present = shape();
  column(`${choice.state || data.scopes[0]}.isReal`).forEach((flag, node) => {
    if (flag && present.slots[node] !== present.slotAbove(node)) isReal[present.slots[node]] = 1;
  });
  return isReal;
}

function calleesRoot() {
  const [present, { own, before }] = [shape(), graphWeights()];
  const totals = subtreeSums(present.bySlot(own), present.above);
  const earlier = before && subtreeSums(present.bySlot(before), present.above);
  const isReal = before && realChanges();
  /** @type {Map<number, number[]>} */
  const children = new Map();
  present.above.forEach((up, slot) => {
    if (totals[slot] > 0 && !children.get(up)?.push(slot)) children.set(up, [slot]);
  });
  /** @type {(parent: Box | null, slot: number) => Box} */
  const make = (parent, slot) => {
    const find = (/** @type {Box} */ box) => (children.get(slot) ?? []).map((it) => make(box, it));
    const box = new Box(parent, slot, totals[slot], find);
    return Object.assign(box, { before: earlier?.[slot] ?? 0, isReal: isReal?.[slot] === 1 });
  };
  return make(null, ROOT);
}

/** Each box has the slots that its leaves have reached, on their way up, with their weights. */
function callersRoot() {
  const [present, { own, whole }] = [shape(), graphWeights()];
  /** @type {(parent: Box, reached: Map<number, number>) => Box[]} */
  const split = (parent, reached) => {
    /** @type {Map<number, { slot: number, weight: number, above: Map<number, number> }>} */
    const groups = new Map();
    for (const [slot, weight] of reached) {
      if (slot === ROOT || weight <= 0) continue;
      const [place, up] = [present.places[slot], present.above[slot]];
      const group = groups.get(place) ?? { slot, weight: 0, above: new Map() };
      group.weight += weight;
      group.above.set(up, (group.above.get(up) ?? 0) + weight);
      groups.set(place, group);
    }
    return [...groups.values()].map(({ slot, weight, above }) => {
      return new Box(parent, slot, weight, (box) => split(box, above));
    });
  };
  return new Box(null, ROOT, whole, (box) => split(box, new Map(present.bySlot(own).entries())));
}

export const rootBox = cached(
  () => [
    selectionKey(),
    choice.state,
    choice.objects,
    choice.everything,
    choice.opened,
    choice.inverted,
  ],
  () => (choice.inverted && !isComparison ? callersRoot() : calleesRoot()),
);
