// A line chart of measurements with a trend line. The pointer or arrow keys select a point.

import { createSvgElement, h, setChildren } from "../lib/dom.js";
import { DAY_MS, formatDate } from "../lib/format.js";

const HEIGHT = 260;
const MARGIN = { top: 12, right: 14, bottom: 28, left: 44 };
const PX_PER_DATE = 130;
const PX_PER_DOT = 8;

/** `points` are { date, value, shown }, oldest first. `slope` is per day, or null. */
export function renderChart(points, slope, summary) {
  const days = points.map(({ date }) => Date.parse(date) / DAY_MS);
  const values = points.map(({ value }) => value);
  const dayRange = [days[0], days.at(-1)];
  // A least-squares line passes through the means.
  const trend =
    slope == null
      ? []
      : dayRange.map((dayNumber) => computeMean(values) + slope * (dayNumber - computeMean(days)));
  const yTicks = computeValueTicks([...values, ...trend]);
  const scaleY = createScale([yTicks[0], yTicks.at(-1)], [HEIGHT - MARGIN.bottom, MARGIN.top]);
  const marker = createSvgElement("circle.marker", { r: 5.5, visibility: "hidden" });
  const readout = h("span.grow", { "aria-live": "polite" }, summary);
  let scaleX;
  let selectedIndex = null;

  function drawChart(width) {
    const right = width - MARGIN.right;
    scaleX = createScale(dayRange, [MARGIN.left + 6, right]);
    const vertices = days.map((dayNumber, index) => [scaleX(dayNumber), scaleY(values[index])]);
    const bottom = HEIGHT - MARGIN.bottom;
    setChildren(
      plot,
      yTicks.map((tick) => [
        createSvgElement("line.grid", {
          x1: MARGIN.left,
          x2: right,
          y1: scaleY(tick),
          y2: scaleY(tick),
        }),
        createSvgElement(
          "text",
          { x: MARGIN.left - 8, y: scaleY(tick) + 4, "text-anchor": "end" },
          tick.toLocaleString(),
        ),
      ]),
      computeDateTicks(dayRange, width).map(({ dayNumber, text, anchor }) =>
        createSvgElement(
          "text",
          { x: scaleX(dayNumber), y: HEIGHT - 6, "text-anchor": anchor },
          text,
        ),
      ),
      createSvgElement("polygon.area", {
        points: [[scaleX(dayRange[0]), bottom], ...vertices, [scaleX(dayRange[1]), bottom]].join(
          " ",
        ),
      }),
      createSvgElement("polyline.values", { points: vertices.join(" ") }),
      slope != null &&
        createSvgElement("line.trend", {
          x1: scaleX(dayRange[0]),
          y1: scaleY(trend[0]),
          x2: scaleX(dayRange[1]),
          y2: scaleY(trend[1]),
        }),
      points.length * PX_PER_DOT < width &&
        vertices.map(([cx, cy]) => createSvgElement("circle.dot", { cx, cy, r: 3 })),
      marker,
    );
    selectPoint(selectedIndex);
  }

  function selectPoint(index) {
    selectedIndex = index;
    marker.setAttribute("visibility", index == null ? "hidden" : "visible");
    readout.textContent =
      index == null ? summary : `${formatDate(points[index].date)}: ${points[index].shown}`;
    if (index == null) return;
    marker.setAttribute("cx", scaleX(days[index]));
    marker.setAttribute("cy", scaleY(values[index]));
  }

  function selectNearestPoint(event) {
    const getDistance = (index) =>
      Math.abs(scaleX(days[index]) - (event.clientX - plot.getBoundingClientRect().left));
    selectPoint(
      days.reduce((best, _, index) => (getDistance(index) < getDistance(best) ? index : best), 0),
    );
  }

  function onkeydown(event) {
    const last = points.length - 1;
    const next = {
      ArrowLeft: (selectedIndex ?? last + 1) - 1,
      ArrowRight: (selectedIndex ?? -1) + 1,
      Home: 0,
      End: last,
    }[event.key];
    if (next == null) return;
    event.preventDefault();
    selectPoint(Math.max(0, Math.min(last, next)));
  }

  const plot = createSvgElement("svg", {
    height: HEIGHT,
    role: "img",
    tabindex: 0,
    "aria-label": `Chart of ${summary}. The arrow keys read each one.`,
    onkeydown,
    onpointermove: selectNearestPoint,
    onpointerdown: selectNearestPoint,
    onmouseleave: () => selectPoint(null),
    onblur: () => selectPoint(null),
  });
  const container = h("div", plot);
  new ResizeObserver(() => container.clientWidth && drawChart(container.clientWidth)).observe(
    container,
  );
  return h(
    "figure.card.padded.chart",
    h("figcaption.row", readout, slope != null && h("span.legend", "Trend")),
    container,
  );
}

const computeMean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;

function createScale([low, high], [from, to]) {
  return (value) => from + (to - from) * (low === high ? 0.5 : (value - low) / (high - low));
}

/** Returns round y-axis ticks that span `values`. */
function computeValueTicks(values) {
  const low = values.reduce((a, b) => Math.min(a, b)) - 0.1;
  const high = values.reduce((a, b) => Math.max(a, b)) + 0.1;
  const step = [0.5, 1, 2, 5, 10, 20, 50, 100, 200].find((size) => (high - low) / size <= 5) ?? 500;
  const first = Math.floor(low / step);
  return Array.from(
    { length: Math.ceil(high / step) - first + 1 },
    (_, index) => (first + index) * step,
  );
}

function computeDateTicks([first, last], width) {
  const dateFormat =
    last - first > 300 ? { month: "short", year: "numeric" } : { month: "short", day: "numeric" };
  const intervalCount = Math.min(last - first, Math.max(1, Math.floor(width / PX_PER_DATE)));
  return Array.from({ length: intervalCount + 1 }, (_, index) => {
    const dayNumber = first + Math.round(((last - first) * index) / (intervalCount || 1));
    const text = new Date(dayNumber * DAY_MS).toLocaleDateString(undefined, {
      ...dateFormat,
      timeZone: "UTC",
    });
    return {
      dayNumber,
      text,
      anchor: !intervalCount
        ? "middle"
        : index === 0
          ? "start"
          : index === intervalCount
            ? "end"
            : "middle",
    };
  });
}
