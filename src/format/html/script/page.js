// Draws each part of the page again when what it depends on has changed.

import { graphWeights } from "./boxes.js";
import { drawComparison } from "./comparison.js";
import { connectControls, drawControls } from "./controls.js";
import { ACTIVITY, data, isComparison, schema } from "./data.js";
import { byId } from "./dom.js";
import { connectFlame, drawFlame } from "./flame.js";
import { clock, formatAmount } from "./format.js";
import { drawAccount, drawHolders, drawObjects } from "./memory.js";
import { drawMethod, drawMethods } from "./methods.js";
import { drawQueriesAndViews, drawRequests, pickOfRequest } from "./requests.js";
import { cached, choice, follow, selectionKey } from "./selection.js";
import { picked, showsObjects } from "./sums.js";
import { arrangeTables, showFact } from "./tables.js";
import { connectTimeline, drawTimeline } from "./timeline.js";
import { drawBlame, drawThreadsAndLabels, drawWaits } from "./waits.js";
import { drawWaterfall } from "./waterfall.js";
import { showWritten, writtenTables } from "./written.js";

const OF_OBJECTS = ["classes", "sites"];
const OF_METHODS = ["application", "methods"];
const OF_TIME = [
  "routes",
  "slowest_requests",
  "slow_against_fast",
  "slowest_tests",
  "factories",
  ...OF_METHODS,
  "wait_sites",
  "gvl_blame",
  "queries",
  "views",
  "labels",
  "utilisation",
  "threads",
  "parked",
];

function drawTimeTables() {
  const { times, threadCount } = drawThreadsAndLabels();
  const parts = schema.activities.flatMap(([, phrase], at) => {
    return times[at] > 0 ? [`${formatAmount(times[at])} ${phrase}`] : [];
  });
  const isWhole = selectionKey() === "";
  showFact("threads", "Threads", isWhole ? null : String(threadCount));
  if (data.unit !== "seconds") return;
  showFact("time", "Time", isWhole ? null : parts.join(", "));
  const [from, to] = [Math.max(0, picked().from), Math.min(data.duration, picked().to)];
  const isCut = from > 0 || to < data.duration;
  showFact("duration", "Duration", isCut ? formatAmount((to - from) / 1e9) : null);
  showFact("started_at", "Began", from > 0 ? clock(from, 3) : null);
  drawRequests();
  drawQueriesAndViews();
  drawWaits();
  drawBlame(times[ACTIVITY.gvl_wait]);
  drawWaterfall();
}

/** The tables of whatever the graph shows come straight after it. */
function orderTables() {
  const ofTime = OF_TIME.filter((key) => data.unit !== null || OF_METHODS.includes(key));
  const first = showsObjects() ? [...OF_OBJECTS, ...OF_METHODS] : [];
  arrangeTables([...new Set([...first, ...ofTime, ...OF_OBJECTS])]);
}

const graphKey = () => [selectionKey(), choice.state, choice.objects];

/** @type {[depends: () => unknown, draw: () => void][]} */
const ofProfile = [
  [showsObjects, orderTables],
  [selectionKey, () => data.unit === null || drawTimeTables()],
  [selectionKey, drawObjects],
  [() => [selectionKey(), choice.window], drawTimeline],
  [() => [graphKey(), choice.search, choice.method], drawMethods],
  [() => [graphKey(), choice.inverted], drawHolders],
  [() => null, drawAccount],
];

const parts = [
  drawControls,
  ...(isComparison ? [drawComparison] : ofProfile.map(([depends, draw]) => cached(depends, draw))),
  cached(() => [graphKey(), choice.method], drawMethod),
  cached(() => ({ ...choice, window: null }), drawFlame),
  drawEmptiness,
];

function drawEmptiness() {
  const isSelected = selectionKey() !== "" || choice.state !== "";
  const isIdle = data.unit === "seconds" && !choice.objects && choice.state === "";
  byId("empty").hidden = graphWeights().whole > 0;
  const where = isSelected ? "selection" : "profile";
  byId("empty").textContent = `No samples in this ${where}${isIdle ? " outside idle waits" : ""}.`;
}

if (!isComparison) {
  writtenTables.forEach((table) => showWritten(table, pickOfRequest));
  connectTimeline();
}
connectControls();
connectFlame();
follow(() => parts.forEach((draw) => draw()));
