// The bar that shows the selection, and the controls of the flame graph.

import { command } from "./command.js";
import { NONE, data, describeScope, isComparison, nameOf, originOf } from "./data.js";
import { SCOPES, shownPlaces, threadName } from "./data.js";
import { button, byId, control, entitle, fillMenu, legend, refill } from "./dom.js";
import { searchFor, stepToMatch } from "./flame.js";
import { clock, counted } from "./format.js";
import { doubt } from "./memory.js";
import { describeRequest } from "./requests.js";
import { NOTHING_SELECTED, choice, choose, selectionKey } from "./selection.js";
import { objectsTitle, showsObjects } from "./sums.js";
import { showFact } from "./tables.js";

/** @typedef {import("./selection.js").Choice} Choice */

const MOST_LABELS = 500;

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
    [
      method !== NONE && `${data.mode === "heap" ? "holder" : "method"} ${nameOf(method)}`,
      { method: NONE },
    ],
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
  const time =
    data.unit === "seconds" && describeScope(choice.state || (data.scopes[0] ?? "active"));
  const subject = showsObjects() ? objectsTitle() : time;
  entitle("flame-section", subject ? `Flame graph: ${subject}` : "Flame graph");
  if (isComparison) return;
  byId("doubt").textContent = showsObjects() ? doubt() : "";
  showFact("flags", "In a terminal", isSelected || choice.objects ? command() : "");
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
  byId("scope").hidden = data.unit !== "seconds" || !data.hasStates;
  byId("route").hidden = data.routes.length === 0;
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
  if (data.mode === "heap")
    control("search").placeholder = byId("search").ariaLabel = "Search holders and classes";
  new ResizeObserver(() => {
    const isSticky = getComputedStyle(byId("selection")).position === "sticky";
    const covered = isSticky ? byId("selection").offsetHeight : 0;
    document.documentElement.style.scrollPaddingTop = `${covered + 8}px`;
  }).observe(byId("selection"));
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
  byId("clear").onclick = () => choose({ ...NOTHING_SELECTED, method: NONE });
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
