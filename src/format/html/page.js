// Connects the controls to the parts of the page.

function redraw() {
  drawFlame();
  drawMethods(search);
  const weight = matchedWeight();
  const summary = `${formatAmount(weight)} match, ${percent(weight, flame.weights.whole)}`;
  byId("matched").value = choice.search === "" ? "" : summary;
}

function recompute() {
  const weights = nodeWeights();
  resetFlame(weights);
  resetMethods(weights);
  redraw();
}

function search(text) {
  byId("search").value = text;
  choice.search = text.trim().toLowerCase();
  redraw();
}

byId("search").oninput = (event) => search(event.target.value);
byId("reset").onclick = () => zoomTo(flame.root);
byId("scope").onchange = (event) => {
  choice.scope = event.target.value;
  recompute();
};
byId("inverted").onchange = (event) => {
  choice.inverted = event.target.checked;
  recompute();
};
byId("more").onclick = () => {
  methods.shown *= 4;
  drawMethods(search);
};
byId("methods").tHead.onclick = (event) => {
  methods.by = event.target.dataset.by ?? methods.by;
  drawMethods(search);
};
document.onkeydown = (event) => {
  if (event.key === "Escape") zoomTo(flame.root);
};

if (data.before) {
  choice.scope = "all";
  legend("origins", [
    ["hsl(355 90% 70%)", "more"],
    ["hsl(210 90% 70%)", "less"],
    ["var(--profiler)", "within noise"],
  ]);
} else {
  const origins = {
    app: "app", gem: "gem", rails: "Rails", stdlib: "stdlib", c_function: "C function",
  };
  if (data.places.some(([, , origin]) => origin === "machine_code")) {
    origins.machine_code = "native";
  }
  legend("origins", Object.entries(origins).map(([origin, text]) => [`var(--${origin})`, text]));
}
byId("scope").hidden = data.unit !== "seconds" || data.before !== null;
byId("inverted").parentElement.hidden = byId("methods-section").hidden = data.before !== null;
drawTimeline(recompute);
recompute();
