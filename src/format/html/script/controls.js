// The bar that shows the selection, and the controls of the flame graph.

import { NONE, data, isComparison, events, nameOf, originOf } from "./data.js";
import { SCOPES, shownPlaces, threadName } from "./data.js";
import { button, byId, control, entitle, fillMenu, legend, refill } from "./dom.js";
import { searchFor, stepToMatch } from "./flame.js";
import { clock, counted } from "./format.js";
import { describeRequest } from "./requests.js";
import { NOTHING_SELECTED, choice, choose, requestId, selectionKey } from "./selection.js";
import { showsObjects, wantedLabels } from "./sums.js";
import { showFact } from "./tables.js";

/** @typedef {import("./selection.js").Choice} Choice */

const MOST_LABELS = 500;
/** A selection of more threads than this has no command. */
const MOST_NAMED = 12;

/** @type {[origin: string, text: string][]} */
const ORIGIN_KEYS = [
  ["app", "app"],
  ["gem", "gem"],
  ["rails", "Rails"],
  ["stdlib", "stdlib"],
  ["c_function", "C function"],
  ["machine_code", "native"],
];

const allLabels = [...new Map(data.labels.flat().map((it) => [it.join("="), it]))]
  .sort(([a], [b]) => a.localeCompare(b))
  .slice(0, MOST_LABELS);

/** @returns {[text: string, undoing: Partial<Choice>][]} */
function chips() {
  const { from, to, threads, labels, request, className, method } = choice;
  /** @type {[string | false, Partial<Choice>][]} */
  const all = [
    [
      (from ?? to) !== null && `${clock(from ?? 0, 3)} to ${clock(to ?? data.duration, 3)}`,
      { from: null, to: null },
    ],
    [
      threads.length === 1
        ? threadName(threads[0])
        : threads.length > 0 && counted(threads.length, "thread"),
      { threads: [] },
    ],
    [request !== NONE && describeRequest(request), { request: NONE }],
    [className !== "" && `class ${className}`, { className: "" }],
    [method !== NONE && `method ${nameOf(method)}`, { method: NONE }],
    ...labels.map(
      (label) =>
        /** @type {[string, Partial<Choice>]} */ ([
          label.join("="),
          { labels: labels.filter((other) => other !== label) },
        ]),
    ),
  ];
  return all.flatMap(([text, undoing]) => (text === false ? [] : [[text, undoing]]));
}

/** The flags that select the same for `vernier-rs view`, or null if none can. */
function flags() {
  const { from, to, threads, request, state, className } = choice;
  const id = request === NONE ? null : requestId(request);
  if (id?.startsWith("#") || className !== "" || threads.length > MOST_NAMED) return null;
  const seconds = (/** @type {number | null} */ time) =>
    time && `+${(time / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
  const pairs = [
    ["--from", seconds(from)],
    ["--to", to === 0 ? "+0s" : seconds(to)],
    ...threads.map((it) => ["--thread", data.threads[it][2] || data.threads[it][0]]),
    ...wantedLabels().map((label) => ["--label", label.join("=")]),
    ["--request", id],
    ["--state", state],
  ];
  const quoted = (/** @type {string} */ word) => {
    return /^[\w+=/:.,@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  };
  return pairs
    .filter(([, value]) => value)
    .flat()
    .map((word) => quoted(String(word)))
    .join(" ");
}

export function drawControls() {
  const isSelected = selectionKey() !== "" || choice.state !== "";
  document.body.classList.toggle("selected", selectionKey() !== "");
  refill(
    byId("chips"),
    chips().map(([text, undoing]) => {
      const chip = button("chip", text, () => choose(undoing));
      return Object.assign(chip, { title: text, ariaLabel: `Remove ${text}` });
    }),
  );
  byId("clear").hidden = !isSelected;
  control("scope").value = choice.state;
  control("route").value = choice.route;
  control("weight").value = choice.objects ? "objects" : "";
  control("everything").checked = choice.everything;
  control("inverted").checked = choice.inverted;
  if (control("search").value !== choice.search) control("search").value = choice.search;
  const scope = SCOPES[choice.state || (data.scopes[0] ?? "active")].text;
  const isOfTime = data.unit === "seconds" && !showsObjects();
  entitle("flame-section", isOfTime ? `Flame graph: ${scope}` : "Flame graph");
  if (isComparison) return;
  const words = isSelected && flags();
  showFact("flags", "In a terminal", words ? `vernier-rs view FILE ${words}` : "");
}

function fillMenus() {
  const keys = isComparison ? data.scopes.slice(1) : Object.keys(SCOPES);
  const first = isComparison ? SCOPES[data.scopes[0]].text : "Any state";
  fillMenu("scope", [
    ["", first],
    ...keys.map((key) => /** @type {[string, string]} */ ([key, SCOPES[key].text])),
  ]);
  const routes = data.routes.map(([name]) => /** @type {[string, string]} */ ([name, name])).sort();
  fillMenu("route", [["", "Any route or job"], ...routes]);
  fillMenu("label", [
    ["", "Add a label"],
    ...allLabels.map(([text]) => /** @type {[string, string]} */ ([text, text])),
  ]);
  byId("selection").hidden = false;
  byId("scope").hidden = data.unit !== "seconds";
  byId("route").hidden = events.requests.size === 0;
  byId("label").hidden = allLabels.length === 0;
  byId("weight").hidden = data.unit === null || data.objectUnit === null;
}

function drawKey() {
  const present = new Set([...new Set(shownPlaces)].map(originOf));
  const origins = data.mode === "heap" ? [] : ORIGIN_KEYS.filter(([origin]) => present.has(origin));
  const changes = [
    ["more", "more"],
    ["less", "less"],
    ["profiler", "within noise"],
  ];
  legend(
    "origins",
    (isComparison ? changes : origins).map(([key, text]) => [`var(--${key})`, text]),
  );
}

export function connectControls() {
  fillMenus();
  drawKey();
  control("inverted").parentElement?.toggleAttribute("hidden", isComparison);
  control("everything").parentElement?.toggleAttribute("hidden", data.mode === "heap");
  /** @type {Record<string, (input: HTMLInputElement) => Partial<Choice>>} */
  const changes = {
    scope: ({ value }) => ({ state: value }),
    route: ({ value }) => ({ route: value, request: NONE }),
    weight: ({ value }) => ({ objects: value !== "", className: "", zoom: [] }),
    everything: ({ checked }) => ({ everything: checked, zoom: [] }),
    inverted: ({ checked }) => ({ inverted: checked, zoom: [] }),
    label: (menu) => {
      const added = allLabels.filter(([text]) => text === menu.value).map(([, label]) => label);
      menu.value = "";
      return { labels: [...choice.labels.filter(([name]) => name !== added[0]?.[0]), ...added] };
    },
  };
  for (const [id, change] of Object.entries(changes)) {
    byId(id).onchange = () => choose(change(control(id)));
  }
  byId("clear").onclick = () =>
    choose({ ...NOTHING_SELECTED, threads: [], labels: [], method: NONE });
  byId("reset").onclick = () => choose({ zoom: [] });
  byId("search").oninput = () => searchFor(control("search").value);
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") stepToMatch(event.shiftKey ? -1 : 1);
  };
  byId("next").onclick = () => stepToMatch(1);
  byId("previous").onclick = () => stepToMatch(-1);
  document.onkeydown = (event) => {
    if (event.key === "Escape" && choice.zoom.length > 0) choose({ zoom: [] });
  };
}
