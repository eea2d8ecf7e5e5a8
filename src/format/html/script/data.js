// Reads what `data/mod.rs` wrote: the names, the tree of stacks, and the event tables.

/**
 * @typedef {"seconds" | "bytes" | "samples" | "objects"} Unit
 * @typedef {[name: string, value: string]} Label
 * @typedef {[key: string, heading: string]} Column
 * @typedef {object} Schema what `data/schema.rs` shares with the other reports
 * @property {Record<string, { title: string, columns: Column[] }>} tables
 * @property {[key: string, phrase: string][]} activities
 * @property {[key: string, { text: string, activities: number[] }][]} scopes
 * @property {[name: string, activity: string][]} stateLeaves
 * @property {string[]} origins
 * @property {string[]} markKinds
 * @property {[key: string, parts: string[]][]} timeKinds
 * @property {[unit: Unit, below: number, power: number, decimals: number, suffix: string][]} notations
 * @property {number} objectParts
 * @property {number} comparisonParts
 * @property {number} enoughBursts
 * @property {number} leastDetail
 * @property {number} namedThreads
 * @typedef {object} Data
 * @property {Schema} schema
 * @property {string} mode
 * @property {Unit | null} unit
 * @property {Unit | null} objectUnit
 * @property {number} interval
 * @property {number} period
 * @property {number} duration
 * @property {number} step
 * @property {boolean} isBlameEstimated
 * @property {[name: string, id: string] | null} ownRequest
 * @property {[flag: string, value: string][]} flags
 * @property {string} unixStart
 * @property {boolean} hasStates
 * @property {{ fact: [string, string], estimation: string[], hasMargin: boolean, bursts: number | null }} objects
 * @property {number | null} localStart
 * @property {[name: string, pid: string, tid: number][]} threads
 * @property {Label[][]} labels
 * @property {[line: number, app: number]} outside
 * @property {number} classCount
 * @property {[pid: string, readings: [time: number, bytes: number][]][]} rss
 * @property {[what: string, bytes: number][]} memory
 * @property {string[]} scopes
 * @property {[name: string, labels: Label[]][]} routes
 * @property {string[]} strings
 * @property {{ lengths: [string, number][], isGzipped: boolean, base64: string }} columns
 */

/**
 * Amounts in time. Times are nanoseconds since the profile's start.
 *
 * @typedef {object} EventTable
 * @property {number} size
 * @property {Float64Array} thread
 * @property {Float64Array} labels
 * @property {Float64Array} isMerged
 * @property {Float64Array} key
 * @property {Float64Array} start
 * @property {Float64Array} length
 * @property {(name: string) => Float64Array} values
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const { schema } = data;

/** @param {string} base64 */
function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** @param {Uint8Array<ArrayBuffer>} bytes */
async function gunzip(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * The numbers may have more than 32 bits, so they can't be shifted. A column whose name ends in a
 * plus holds differences.
 *
 * @param {Uint8Array} bytes
 */
function readColumns(bytes) {
  /** @type {Map<string, Float64Array>} */
  const all = new Map();
  let at = 0;
  for (const [name, length] of data.columns.lengths) {
    const values = new Float64Array(length);
    const isRunning = name.endsWith("+");
    for (let row = 0, last = 0; row < length; row++) {
      const isNegative = bytes[at] & 1;
      let number = (bytes[at] & 127) >> 1;
      for (let scale = 64; bytes[at++] > 127; scale *= 128) number += (bytes[at] & 127) * scale;
      last = values[row] = (isNegative ? -number - 1 : number) + (isRunning ? last : 0);
    }
    all.set(name.replace("+", ""), values);
  }
  return all;
}

const packed = bytesOf(data.columns.base64);
const columns = readColumns(data.columns.isGzipped ? await gunzip(packed) : packed);

/** @param {string} name */
export const column = (name) => columns.get(name) ?? new Float64Array();

/**
 * @param {string} name
 * @returns {EventTable}
 */
function readEvents(name) {
  const values = (/** @type {string} */ part) => column(`${name}.${part}`);
  const [thread, labels, isMerged, key, start, length] = [
    "thread",
    "labels",
    "isMerged",
    "key",
    "start",
    "length",
  ].map(values);
  return { size: key.length, thread, labels, isMerged, key, start, length, values };
}

export const events = {
  samples: readEvents("samples"),
  objects: readEvents("objects"),
  blame: readEvents("blame"),
  fibers: readEvents("fibers"),
  holders: readEvents("holders"),
  markers: readEvents("markers"),
  requests: readEvents("requests"),
};

/** @param {string[]} names */
const indexesOf = (names) => Object.fromEntries(names.map((name, index) => [name, index]));

export const ACTIVITY = indexesOf(schema.activities.map(([key]) => key));
export const MARK = indexesOf(schema.markKinds);
export const SCOPES = Object.fromEntries(schema.scopes);

/**
 * Words for a state's time. A file without states has only one kind.
 *
 * @param {string} scope
 */
export const describeScope = (scope) => SCOPES[data.hasStates ? scope : "all"].text;

export const NONE = -1;
export const isComparison = data.scopes.length > 0;

const [placeNames, placeFiles, placeLines, placeOrigins] = ["name", "file", "line", "origin"].map(
  (name) => column(`places.${name}`),
);

export const placeCount = placeNames.length;

/** @param {number} place */
export const nameOf = (place) => data.strings[placeNames[place]];

/** @param {number} place */
export const originOf = (place) => schema.origins[placeOrigins[place]];

/** @param {number} place */
export const fileOf = (place) => data.strings[placeFiles[place]];

/** @param {number} place */
export function locationOf(place, line = placeLines[place]) {
  const file = fileOf(place);
  return file && line > 0 ? `${file}:${line}` : file;
}

/** By node, its parent, which has a lower index, or NONE. */
export const parents = Int32Array.from(column("nodes.up"), (up, node) => (up ? node - up : NONE));
export const nodeCount = parents.length;

/**
 * By node, that column of its frame.
 *
 * @param {string} name
 */
export function ofFrames(name) {
  const values = column(`frames.${name}`);
  return Int32Array.from(column("nodes.frame"), (frame) => values[frame]);
}

export const shownPlaces = ofFrames("shown");
export const nodeLines = ofFrames("line");

const hasProcesses = data.threads.some(([, pid]) => pid !== data.threads[0][1]);

/** @param {number} thread */
export function threadName(thread) {
  const [name, pid] = data.threads[thread];
  return hasProcesses ? `${name} [${pid}]` : name;
}

/** @param {Label[]} labels */
export const describeLabels = (labels) => labels.map((label) => label.join("=")).join(", ");
