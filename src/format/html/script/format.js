// Figures as text, just as the terminal has them.

import { data } from "./data.js";

/** @typedef {import("./data.js").Unit} Unit */

/** @type {Partial<Record<Unit, [below: number, size: number, digits: number, name: string][]>>} */
const SCALES = {
  seconds: [
    [0.0000995, 1e-6, 0, "µs"],
    [0.00995, 1e-3, 1, "ms"],
    [0.9995, 1e-3, 0, "ms"],
    [99.995, 1, 2, "s"],
  ],
  bytes: [
    [999.5, 1, 0, "B"],
    [999_950, 1e3, 1, "kB"],
    [999_950_000, 1e6, 1, "MB"],
    [Infinity, 1e9, 2, "GB"],
  ],
};

const grouping = new Intl.NumberFormat("en");

/**
 * @param {number} amount
 * @param {Unit} unit
 */
export function formatAmount(amount, unit = "seconds") {
  if (amount <= 0) return "0";
  const scale = SCALES[unit]?.find(([below]) => amount < below);
  if (scale) return `${(amount / scale[1]).toFixed(scale[2])} ${scale[3]}`;
  return grouping.format(Math.round(amount)) + (unit === "seconds" ? " s" : "");
}

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => (whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "");

/**
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, many = `${one}s`) {
  return `${formatAmount(count, "samples")} ${Math.round(count) === 1 ? one : many}`;
}

/**
 * The time of day, or without one, the seconds since the start.
 *
 * @param {number} time nanoseconds since the start
 * @param {number} digits how many decimals the seconds get, up to 6
 */
export function clock(time, digits) {
  if (data.localStart === null) return `${(time / 1e9).toFixed(digits)} s`;
  const microseconds = Math.round(data.localStart * 1e3 + time / 1e3);
  const whole = new Date(Math.floor(microseconds / 1e3)).toISOString().slice(11, 19);
  const decimals = String(microseconds % 1e6)
    .padStart(6, "0")
    .slice(0, digits);
  return digits > 0 ? `${whole}.${decimals}` : whole;
}
