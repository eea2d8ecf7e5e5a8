// Figures as text, just as the terminal has them.

import { data, schema } from "./data.js";

/** @typedef {import("./data.js").Unit} Unit */

const grouping = new Intl.NumberFormat("en");

/**
 * @param {number} amount
 * @param {Unit} unit
 */
export function formatAmount(amount, unit = "seconds") {
  if (amount <= 0) return "0";
  const notation = schema.notations.find(([of, below]) => of === unit && amount < below);
  if (!notation) return grouping.format(Math.round(amount)) + (unit === "seconds" ? " s" : "");
  const [, , power, decimals, suffix] = notation;
  const scaled = power < 0 ? amount * 10 ** -power : amount / 10 ** power;
  return `${scaled.toFixed(decimals)} ${suffix}`;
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
