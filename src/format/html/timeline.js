// A track for each thread. Choosing one narrows the flame graph and the methods to it.

function drawTimeline(onChoice) {
  const threads = data.threads.filter((thread) => thread.columns.length > 0);
  if (threads.length === 0) return;
  byId("timeline-section").hidden = false;
  legend("legend", data.activities.map(([key, heading]) => [`var(--${key})`, heading]));
  const times = [0, 1, 2, 3, 4].map((step) => (data.duration * step) / 4);
  const ticks = times.map((time) => element("span", "", formatAmount(time, "seconds")));
  byId("axis").replaceChildren(...ticks);

  const isActive = data.activities.map(([key]) => SCOPES.active(key));
  const addActive = (sum, [, activity, amount]) => sum + (isActive[activity] ? amount : 0);
  const busy = new Map(threads.map((thread) => [thread, thread.weights.reduce(addActive, 0)]));
  for (const thread of threads.sort((a, b) => busy.get(b) - busy.get(a))) {
    const track = element("button", "track");
    track.title = thread.name;
    track.ariaPressed = false;
    track.append(element("span", "", thread.name), bands(thread.columns));
    track.onclick = () => {
      choice.thread = choice.thread === thread ? null : thread;
      for (const other of byId("timeline").children) {
        other.ariaPressed = other === track && choice.thread !== null;
      }
      onChoice();
    };
    byId("timeline").append(track);
  }
}

// One shape for each activity, stacked from the bottom.
function bands(columns) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const picture = make("svg");
  picture.setAttribute("viewBox", `0 0 ${columns.length} 100`);
  picture.setAttribute("preserveAspectRatio", "none");
  const tops = columns.map(() => 100);
  data.activities.forEach(([key], activity) => {
    const boxes = columns.map((column, x) => {
      tops[x] -= column[activity];
      return column[activity] > 0 ? `M${x} ${tops[x]}h1v${column[activity]}h-1z` : "";
    });
    const shape = make("path");
    shape.setAttribute("d", boxes.join(""));
    shape.style.fill = `var(--${key})`;
    picture.append(shape);
  });
  return picture;
}
