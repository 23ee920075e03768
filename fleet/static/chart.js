// Plots a device's history: each figure in its band, over the periods of alarm, shift and no reports.
const [TIME, STATUS, CAUSE, MODEL, FIGURES] = [0, 1, 2, 3, 4]; // a point's fields
const INKS = ["accent", "healthy", "blind", "shifted", "text"];
const SHADES = { alarm: "alarm", shifted: "shifted", blind: "blind", view: "blind", collapsed: "alarm", gap: "stale" };
const WORDS = { blind: "no frames", view: "view lost", collapsed: "rate alarm", gap: "no reports" };
let plot = null;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const percent = (value) => `${(value * 100).toFixed(1)}%`;

function shadePeriods({ ctx, bbox, valToPos }, { points, start, end }) {
  const x = (time) => Math.round(valToPos(Math.max(time, start), "x", true));
  let from = points[0];
  for (const point of [...points, [end, null]]) {
    if (point[STATUS] === from[STATUS] && point[CAUSE] === from[CAUSE]) continue;
    if (SHADES[from[STATUS]]) {
      const [left, width] = [x(from[TIME]), Math.max(1, x(point[TIME]) - x(from[TIME]))];
      ctx.fillStyle = colour(SHADES[from[STATUS]]) + "26";
      ctx.fillRect(left, bbox.top, width, bbox.height);
      const label = from[CAUSE] ?? WORDS[from[STATUS]] ?? "";
      ctx.fillStyle = colour(SHADES[from[STATUS]]);
      if (ctx.measureText(label).width + 8 < width) ctx.fillText(label, left + 4, bbox.top + bbox.height - 8);
    }
    from = point;
  }
}

function drawLevel({ ctx, bbox, valToPos }, name, value, dashes, ink = colour("quiet")) {
  if (value === null) return;
  const y = Math.round(valToPos(value, "y", true));
  ctx.strokeStyle = ctx.fillStyle = ink;
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash(dashes);
  ctx.stroke(new Path2D(`M${bbox.left} ${y} h${bbox.width}`));
  ctx.fillText(name, bbox.left + bbox.width + 6, y + (name === "floor" ? 8 : 0) * devicePixelRatio);
}

// The corrected accuracy is one figure for all the time from which its frames were drawn.
function drawAudits(u, [start, end, [estimate, low, high]]) {
  const [left, right] = [start, end].map((time) => Math.max(u.valToPos(time, "x", true), u.bbox.left));
  const [top, bottom] = [high, low].map((value) => u.valToPos(value, "y", true));
  u.ctx.fillStyle = colour("silent") + "38";
  u.ctx.fillRect(left, top, Math.max(right - left, 4), bottom - top);
  drawLevel(u, "audited", estimate, [], colour("silent"));
}

function drawBackground(u, history) {
  u.ctx.save();
  Object.assign(u.ctx, { font: `${12 * devicePixelRatio}px system-ui`, textAlign: "left", textBaseline: "alphabetic" });
  shadePeriods(u, history);
  drawLevel(u, "baseline", history.baseline, [6, 4]);
  drawLevel(u, "floor", history.floor, [2, 3]);
  if (history.audits) drawAudits(u, history.audits);
  u.ctx.restore();
}

// A line, and the two hidden ones between which its band lies.
function figureSeries(label, stroke) {
  const alone = (values) => values.flatMap((value, i) => (value !== null && (values[i - 1] ?? values[i + 1] ?? null) === null ? [i] : []));
  const value = (u, estimate, series, i) =>
    estimate === null ? "–" : `${percent(estimate)} (${percent(u.data[series + 1][i])} to ${percent(u.data[series + 2][i])})`;
  const bound = { class: "bound", stroke: "transparent", points: { show: false } };
  return [{ label, stroke, width: 2, value, points: { show: false, fill: stroke, filter: (u, series) => alone(u.data[series]) } }, { ...bound }, { ...bound }];
}

function zoom(u) {
  if (u.select.width < 4) return;
  const [from, to] = [u.select.left, u.select.left + u.select.width].map((position) => u.posToVal(position, "x"));
  const query = new URLSearchParams(location.search);
  query.set("end", Math.ceil(to));
  query.set("span", Math.ceil(to - from));
  location.search = query;
}

function draw() {
  plot?.destroy();
  const box = document.getElementById("chart");
  if (!box) return (plot = null);
  const history = JSON.parse(document.getElementById("history").textContent);
  const { points, figures, titles } = history;
  const ink = (index) => colour(INKS[index % INKS.length]);
  const columns = (name) => [0, 1, 2].map((part) => points.map((point) => point[FIGURES][name]?.[part] ?? null));
  const moment = (u, time, series, i) => {
    if (time === null) return "–";
    const [, status, cause, model] = points[i];
    return [new Date(time * 1000).toLocaleString(), WORDS[status] ?? status, cause, model].filter(Boolean).join(" · ");
  };
  const axis = { stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  plot = new uPlot(
    {
      width: box.clientWidth,
      height: 380,
      padding: [12, 60, 0, 0],
      scales: { x: { range: [history.start, history.end] }, y: { range: [0, 1] } },
      axes: [axis, { ...axis, values: (u, values) => values.map((value) => `${Math.round(value * 100)}%`) }],
      series: [{ label: "Time", value: moment }, ...titles.flatMap((title, i) => figureSeries(title, ink(i)))],
      // More than two bands would hide each other, and the shades behind them.
      bands: figures.slice(0, figures.length > 2 ? 1 : 2).map((_, i) => ({ series: [3 * i + 3, 3 * i + 2], fill: ink(i) + "38" })),
      cursor: { y: false, drag: { setScale: false } },
      hooks: { drawAxes: [(u) => drawBackground(u, history)], setSelect: [zoom] },
    },
    [points.map((point) => point[TIME]), ...figures.flatMap(columns)],
    box,
  );
}

draw();
document.addEventListener("refreshed", draw);
addEventListener("resize", draw);
