// The tables of classes and their lines, the account of RSS, and the tree of holders.

import { rootBox } from "./boxes.js";
import { data, nameOf, schema } from "./data.js";
import { button, byId, element, focusOn, goTo, legend, refill } from "./dom.js";
import { counted, formatAmount, percent } from "./format.js";
import { pickOfLine, pickOfMethod } from "./methods.js";
import { groupingBy, rank } from "./ranking.js";
import { choice, choose, selectionKey } from "./selection.js";
import { addTo, classNamed, objectWeights, picked, sumOf } from "./sums.js";
import { about, amountCell, rowsOf, shareCell } from "./tables.js";
import { showFact, showTable } from "./tables.js";
import { showWritten, writtenTables } from "./written.js";

const MOST_BRANCHES = 30;
/** A holder with this share of the heap is open at first. */
const OPEN_SHARE = 0.2;

/** @param {string} name */
function chooseClass(name) {
  const className = name === choice.className ? "" : name;
  choose({ className, objects: data.unit !== null, zoom: [] });
  if (className !== "") goTo(byId("table-sites").hidden ? "flame-section" : "table-sites");
}

/** Says that the objects' figures are estimates, if they are, and how far to trust them. */
export function doubt() {
  const [{ estimation, hasMargin, bursts }, { whole, variance }] = [data.objects, objectWeights()];
  const margin =
    hasMargin && whole > 0 ? ` (±${Math.round((200 * Math.sqrt(variance)) / whole)}%)` : "";
  const length = Math.min(data.duration, picked().to) - Math.max(0, picked().from);
  const inStretch = bursts === null ? Infinity : bursts * (length / data.duration || 1);
  const few =
    inStretch < schema.enoughBursts ? "; there are too few bursts to trust the figures" : "";
  return estimation.join(", ") + margin + few;
}

/**
 * @param {number} size
 * @param {number} count
 * @param {number} whole
 */
const sizeCells = (size, count, whole) => ({
  size: data.objectUnit === "bytes" ? amountCell(size, "bytes") : null,
  share: shareCell(size, whole),
  objects: amountCell(count, "objects"),
});

function drawClasses() {
  const { classes } = objectWeights();
  const whole = sumOf(classes.map(({ size }) => size));
  const rows = [...classes.entries()].filter(([, { count }]) => count > 0);
  showTable({
    key: "classes",
    note: doubt(),
    ...rowsOf(
      rows.sort((a, b) => b[1].size - a[1].size),
      ([index, { size, count }]) => ({
        cells: sizeCells(size, count, whole),
        name: classNamed(index),
        isPicked: classNamed(index) === choice.className,
        pick: () => chooseClass(classNamed(index)),
      }),
    ),
  });
}

function drawSites() {
  const weights = objectWeights();
  const rows = data.mode === "heap" ? [] : rank(weights, "codeLine").filter((row) => row.own > 0);
  const [{ owners }, variances] = [groupingBy("codeLine"), new Map()];
  weights.variances.forEach((it, node) => it > 0 && addTo(variances, owners[node], it));
  showTable({
    key: "sites",
    title: schema.tables.sites.title + (choice.className && ` of ${choice.className}`),
    note: doubt(),
    ...rowsOf(rows, (row) => ({
      cells: {
        ...sizeCells(row.own, row.part, weights.whole),
        margin: shareCell(2 * Math.sqrt(variances.get(row.place) ?? 0), row.own),
        total: amountCell(row.total, weights.unit),
      },
      ...about(row.place),
      pick: pickOfLine(row.place, "codeLine", data.unit !== null),
    })),
  });
}

/**
 * A whole profile of living objects has tables with more to say, such as ages. Returns false if this
 * selection has no such table.
 *
 * @param {string} key
 * @param {Parameters<typeof showWritten>[1]} pickOf
 */
function showWhole(key, pickOf) {
  const isLiving = ["retained", "malloc"].includes(data.mode) && selectionKey() === "";
  const table = writtenTables.find((it) => isLiving && it.key === key);
  if (table)
    showWritten({ ...table, note: [doubt(), table.note].filter(Boolean).join(". ") }, pickOf);
  return table !== undefined;
}

export function drawObjects() {
  if (data.objectUnit === null) return;
  const [{ whole, part, unit }, [key, label]] = [objectWeights(), data.objects.fact];
  const size = unit === "bytes" ? `${formatAmount(whole, unit)} in ` : "";
  const count = counted(sumOf(part), key === "live" ? "block" : "object");
  showFact(
    key,
    label,
    selectionKey() === "" ? null : [size + count, doubt()].filter(Boolean).join(", "),
  );
  if (!showWhole("classes", (row) => () => chooseClass(row.name))) drawClasses();
  if (!showWhole("sites", pickOfMethod)) drawSites();
}

export function drawAccount() {
  const rss = sumOf(data.memory.map(([, bytes]) => bytes));
  const parts = data.memory
    .map(([what, bytes], index) => {
      return {
        text: `${formatAmount(bytes, "bytes")} ${what}`,
        bytes,
        colour: schema.origins[index] ?? "blocked",
      };
    })
    .filter(({ bytes }) => bytes > 0)
    .sort((a, b) => b.bytes - a.bytes);
  byId("account-section").hidden = rss === 0;
  legend(
    "account-legend",
    parts.map(({ colour, text }) => [`var(--${colour})`, text]),
  );
  refill(
    byId("account"),
    parts.map(({ text, bytes, colour }) => {
      const part = Object.assign(element("i"), { title: text });
      part.style.cssText = `flex: ${bytes / rss}; background: var(--${colour})`;
      return part;
    }),
  );
}

/**
 * The branches under a holder. Each branch makes its children when it is first opened.
 *
 * @param {import("./boxes.js").Box} holder
 * @returns {HTMLElement[]}
 */
function branches(holder, shown = MOST_BRANCHES) {
  const whole = rootBox().weight;
  /** @type {HTMLElement[]} */
  const all = holder.children.slice(0, shown).map((box) => {
    const size = element("b", "", formatAmount(box.weight, "bytes"));
    const text = [
      size,
      element("span", "dim", ` ${percent(box.weight, whole)} `),
      nameOf(box.place),
    ];
    if (box.children.length === 0) return element("div", "leaf", ...text);
    const branch = element("details", "", element("summary", "", ...text));
    const fill = () => branch.children.length > 1 || branch.append(...branches(box));
    branch.ontoggle = fill;
    branch.open = box.weight >= OPEN_SHARE * whole && box.path.length < MOST_BRANCHES;
    if (branch.open) fill();
    return branch;
  });
  if (holder.children.length <= shown) return all;
  const more = button("more", `Show more of ${holder.children.length}`, () => {
    const added = branches(holder, 4 * shown).slice(shown);
    more.replaceWith(...added);
    focusOn(added[0].querySelector("summary") ?? added[0]);
  });
  return [...all, more];
}

export function drawHolders() {
  byId("holders-section").hidden = data.mode !== "heap" || choice.inverted;
  if (!byId("holders-section").hidden) refill(byId("holder-tree"), branches(rootBox()));
}
