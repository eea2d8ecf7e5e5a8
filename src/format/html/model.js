// The profile, what the reader has chosen of it, and helpers that every part of the page uses.

const data = JSON.parse(document.getElementById("data").textContent);
const choice = { thread: null, scope: "active", inverted: false, search: "" };

const SCOPES = {
  all: () => true,
  active: (key) => key !== "idle",
  cpu: (key) => ["running", "gc", "native", "cpu_wait"].includes(key),
  blocked: (key) => key === "blocked",
  gvl_wait: (key) => key === "gvl_wait",
};

const byId = (id) => document.getElementById(id);
const parentOf = (node) => data.nodes[node][0];
const placeOf = (node) => data.nodes[node][1];

// Text only ever reaches the page as text.
function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function legend(id, entries) {
  byId(id).replaceChildren(...entries.map(([colour, text]) => {
    const key = element("span", "key", text);
    key.style.setProperty("--colour", colour);
    return key;
  }));
}

function formatAmount(amount, unit = data.unit) {
  const scales = {
    seconds: [[0.9995, 1, 2, "s"], [0.00995, 1e-3, 0, "ms"], [0, 1e-3, 1, "ms"]],
    bytes: [[1e9, 1e9, 2, "GB"], [1e6, 1e6, 1, "MB"], [1e3, 1e3, 1, "kB"], [0, 1, 0, "B"]],
  }[unit];
  if (!scales || amount <= 0) return Math.round(amount).toLocaleString("en");
  const [, size, digits, name] = scales.find(([least]) => amount >= least);
  return `${(amount / size).toFixed(digits)} ${name}`;
}

const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;

// By node, its own weight and all that is under it, in the chosen threads and scope.
function nodeWeights() {
  const own = new Float64Array(data.nodes.length);
  const counts = data.activities.map(([key]) => SCOPES[choice.scope](key));
  for (const thread of choice.thread ? [choice.thread] : data.threads) {
    for (const [node, activity, amount] of thread.weights) {
      if (counts[activity]) own[node] += amount;
    }
  }
  const total = own.slice();
  let whole = 0;
  for (let node = own.length - 1; node >= 0; node--) {
    if (parentOf(node) === null) whole += total[node];
    else total[parentOf(node)] += total[node];
  }
  return { own, total, whole };
}

const roots = [];
const children = data.nodes.map(() => []);
data.nodes.forEach(([parent], node) => (parent === null ? roots : children[parent]).push(node));

const searchable = data.places.map(([name, location]) => `${name} ${location}`.toLowerCase());
const matches = (place) => choice.search !== "" && searchable[place].includes(choice.search);
