// The `vernier-rs view` command that selects what the page shows.

import { NONE, data, events } from "./data.js";
import { choice, requestId, requestWithId } from "./selection.js";
import { showsObjects, wantedLabels } from "./sums.js";

/** @typedef {[flag: string, value: string]} Flag */

/** A selection of more threads than this has no command. */
const MOST_NAMED = 12;

/** The page is of a stretch or a request, so its start isn't its file's. */
const isClipped = data.flags.some(([flag]) => ["--from", "--request"].includes(flag));

/** @param {number} time nanoseconds since the page's start */
function momentAt(time) {
  if (!isClipped) return `+${(time / 1e9).toFixed(9).replace(/\.?0+$/, "") || 0}s`;
  const digits = String(BigInt(data.unixStart) + BigInt(Math.round(time))).padStart(19, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

/**
 * Null if `--thread` would pick other threads too.
 *
 * @returns {Flag[] | null}
 */
function threadFlags() {
  const words = choice.threads.map((it) => String(data.threads[it][2] || data.threads[it][0]));
  const matching = data.threads.filter(([name, , tid]) => {
    return words.some((word) => name.includes(word) || String(tid) === word);
  });
  const isExact = matching.length === words.length && words.length <= MOST_NAMED;
  return isExact ? words.map((word) => ["--thread", word]) : null;
}

/**
 * Null for a request that `--request` can't find. Where a longer request has the same id, a stretch
 * of time leaves that one out.
 *
 * @returns {Flag[] | null}
 */
function placeFlags() {
  const { from, to, request } = choice;
  /** @type {(ends: (number | null)[]) => Flag[]} */
  const stretch = (ends) =>
    ends.flatMap((end, at) => (end === null ? [] : [[["--from", "--to"][at], momentAt(end)]]));
  if (request === NONE) return stretch([from, to]);
  const [id, { start, length }] = [requestId(request), events.requests];
  if (id === undefined) return null;
  if (requestWithId(id) === request) return [["--request", id]];
  const end = start[request] + length[request];
  const hasRival = start.some((begin, other) => {
    return (
      other !== request &&
      begin <= end &&
      begin + length[other] >= start[request] &&
      requestId(other) === id
    );
  });
  return hasRival ? null : [...stretch([Math.max(0, start[request]), end]), ["--request", id]];
}

/** @param {string} word */
const quoted = (word) =>
  /^[\w+=/:.,@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** Empty if no flags can select the same. */
export function command() {
  const [threads, place] = [choice.request === NONE ? threadFlags() : [], placeFlags()];
  const state = showsObjects() ? "" : choice.state;
  const isOtherState = data.flags.some(
    ([flag, value]) => flag === "--state" && state && state !== value,
  );
  if (!threads || !place || isOtherState || choice.className !== "") return "";
  /** @type {Flag[]} */
  const own = [...place, ...threads];
  if (state) own.push(["--state", state]);
  // Each of these is within what the page was made of, and so replaces its flag.
  const made = data.flags.filter(([flag]) => !own.some((it) => it[0] === flag));
  const labels = wantedLabels().map((label) => ["--label", label.join("=")]);
  const words = [...made, ...own, ...labels, choice.objects ? ["--allocations"] : []].flat();
  return ["vernier-rs view FILE", ...words.map(quoted)].join(" ");
}
