// The tables of methods and of the application's lines, and all about one method.

import { graphWeights } from "./boxes.js";
import { NONE, data, locationOf, nameOf, nodeCount, nodeLines, originOf } from "./data.js";
import { describeScope, fileOf, isComparison, parents, shownPlaces } from "./data.js";
import { byId, element, entitle, goTo, refill } from "./dom.js";
import { stepToMatch } from "./flame.js";
import { formatAmount, percent } from "./format.js";
import { groupingBy, rank } from "./ranking.js";
import { matchesText, searchText } from "./search.js";
import { cached, choice, choose, selectionKey } from "./selection.js";
import { addTo, largestFirst, objectsTitle, showsObjects, shownWeights, sumOf } from "./sums.js";
import { about, amountCell, fillSection, rowsOf, shareCell, showTable } from "./tables.js";

/** @typedef {import("./ranking.js").Rank} Rank */

/** @type {Record<string, string>} */
const PART_TITLES =
  data.mode === "heap"
    ? { callers: "held by", callees: "holds" }
    : { application: "the application's lines that it runs under" };

/**
 * Without a chosen state, a ranking is of `scope`, as in the terminal.
 *
 * @param {"method" | "appLine"} grouping
 * @param {string} scope
 */
const ranked = (grouping, scope) =>
  cached(
    () => [selectionKey(), choice.state, choice.objects],
    () => {
      const weights = shownWeights(scope);
      return { weights, rows: rank(weights, grouping) };
    },
  );

const rankings = { methods: ranked("method", "cpu"), application: ranked("appLine", "active") };

/** @param {string} scope */
function subject(scope) {
  if (showsObjects()) return objectsTitle();
  return data.unit === "seconds" ? describeScope(choice.state || scope) : "samples";
}

/**
 * Shows a method's surroundings, and its heaviest frame in the graph.
 *
 * @param {number} method a place
 */
export function chooseMethod(method, objects = choice.objects) {
  choose({ method, objects, search: "" });
  stepToMatch(0);
  goTo("method-section");
}

/**
 * What a click on a line of code does, if the line is in a method.
 *
 * @param {number} line a place
 * @param {"codeLine" | "appLine"} grouping
 */
export function pickOfLine(line, grouping, objects = choice.objects) {
  const method = shownPlaces[groupingBy(grouping).places.indexOf(line)];
  return method === undefined ? undefined : () => chooseMethod(method, objects);
}

const byIdentity = cached(
  () => null,
  () => new Map([...new Set(shownPlaces)].map((it) => [`${nameOf(it)}\n${fileOf(it)}`, it])),
);

/**
 * What a click on a written row does, if a method has that row's name and file.
 *
 * @param {import("./written.js").WrittenRow} row
 */
export function pickOfMethod({ name, file }) {
  const method = byIdentity().get(`${name}\n${file}`);
  return method === undefined ? undefined : () => chooseMethod(method);
}

/**
 * @param {"methods" | "application"} key
 * @param {string} title
 */
function drawRanking(key, title) {
  const {
    weights: { unit, whole, hasGc },
    rows,
  } = rankings[key]();
  const figures = (/** @type {Rank} */ row) => ({
    self: hasGc ? Math.max(0, row.own - row.part) : row.own,
    gc: row.part,
    total: row.total,
  });
  const isFound = (/** @type {Rank} */ { place }) =>
    matchesText(`${nameOf(place)} ${locationOf(place)}`);
  const kept = searchText() === "" ? [...rows] : rows.filter(isFound);
  const isOutside = (/** @type {Rank} */ row) =>
    Number(key === "application" && originOf(row.place) !== "app");
  kept.sort((a, b) => isOutside(a) - isOutside(b) || figures(b).self - figures(a).self);
  const isOfApp = key === "methods" || rows.some(({ place }) => originOf(place) === "app");
  showTable({
    key,
    title,
    first: key === "methods" ? 15 : 8,
    ...rowsOf(isOfApp ? kept : [], (row) => {
      const { self, gc, total } = figures(row);
      return {
        cells: {
          self: amountCell(self, unit),
          self_share: shareCell(self, whole),
          gc: hasGc ? amountCell(gc, unit) : null,
          total: amountCell(total, unit),
          total_share: shareCell(total, whole),
        },
        ...about(row.place),
        isPicked: row.place === choice.method,
        pick: key === "methods" ? () => chooseMethod(row.place) : pickOfLine(row.place, "appLine"),
      };
    }),
  });
}

export function drawMethods() {
  if (data.mode === "heap") return;
  drawRanking("methods", `Methods: ${subject("cpu")}`);
  drawRanking("application", `The application's lines, with their libraries: ${subject("active")}`);
}

/**
 * A method's weight by the caller of its outermost frame, and by the callee and the line of its
 * innermost, and by the application's innermost line. Each adds up to its total, recursion or not.
 *
 * @param {number} method
 */
function surroundings(method) {
  const [{ own, before }, { owners }] = [graphWeights(), groupingBy("appLine")];
  let earlier = 0;
  const [outermost, innermost, callee] = [0, 1, 2].map(() => new Int32Array(nodeCount).fill(NONE));
  const [callers, callees, lines, application] = [0, 1, 2, 3].map(
    () => /** @type {Map<number, number>} */ (new Map()),
  );
  for (let node = 0; node < nodeCount; node++) {
    const up = parents[node];
    const isUnder = up !== NONE && innermost[up] !== NONE;
    if (shownPlaces[node] === method) {
      [outermost[node], innermost[node]] = [isUnder ? outermost[up] : node, node];
    } else if (isUnder) {
      [outermost[node], innermost[node]] = [outermost[up], innermost[up]];
      callee[node] = innermost[up] === up ? shownPlaces[node] : callee[up];
    }
    if (innermost[node] === NONE) continue;
    earlier += before?.[node] ?? 0;
    if (own[node] <= 0) continue;
    addTo(application, owners[node], own[node]);
    addTo(callers, shownPlaces[parents[outermost[node]]] ?? NONE, own[node]);
    addTo(callees, callee[node], own[node]);
    addTo(lines, nodeLines[innermost[node]], own[node]);
  }
  return { callers, callees, lines, application, earlier };
}

export function drawMethod() {
  const { method } = choice;
  byId("method-section").hidden = method === NONE;
  if (method === NONE) return;
  const { callers, callees, lines, application, earlier } = surroundings(method);
  const { unit, whole } = graphWeights();
  const total = sumOf(callers.values());
  const figures = `${formatAmount(total, unit)}, ${percent(total, whole) || "0%"}`;
  const was = isComparison ? `, and was ${formatAmount(earlier, unit)}` : "";
  entitle("method-section", `${nameOf(method)}: ${figures} of the graph${was}`);
  /** @type {(key: string, sums: Map<number, number>, name: (key: number) => object) => Node} */
  const part = (key, sums, name) => {
    const section = Object.assign(element("section"), { id: `method-${key}` });
    fillSection(section, {
      key,
      title: PART_TITLES[key] ?? key,
      columns: [
        ["total", "total"],
        ["share", ""],
      ],
      first: 6,
      ...rowsOf(largestFirst(sums), ([it, amount]) => {
        return {
          cells: { total: amountCell(amount, unit), share: shareCell(amount, total) },
          name: "",
          ...name(it),
        };
      }),
    });
    return section;
  };
  const other = (/** @type {string} */ none) => (/** @type {number} */ place) => {
    return place === NONE ? { name: none } : { ...about(place), pick: () => chooseMethod(place) };
  };
  const known = new Map([...lines].filter(() => [...lines.keys()].some((line) => line > 0)));
  const hasApplication =
    !isComparison && [...application.keys()].some((it) => originOf(it) === "app");
  refill(byId("method"), [
    part(
      "application",
      hasApplication && data.mode !== "heap" ? application : new Map(),
      (line) => {
        return { ...about(line), pick: pickOfLine(line, "appLine") };
      },
    ),
    part("callers", callers, other(data.mode === "heap" ? "(a root)" : "(the top of a stack)")),
    part("callees", callees, other("(itself)")),
    part("lines", known, (line) => ({ name: line > 0 ? locationOf(method, line) : "(no line)" })),
  ]);
}
