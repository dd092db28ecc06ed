// Line icons in a 24×24 view box.

import { createSvgElement } from "./dom.js";

const buildCirclePath = (x, y, r) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  admin: `M4 7h9m4 0h3M4 17h3m4 0h9${buildCirclePath(15, 7, 2)}${buildCirclePath(9, 17, 2)}`,
  alert: `${buildCirclePath(12, 12, 9)}M12 7.5v5.5m0 3.2v.1`,
  attach: "M19 11.5l-7 7a4.6 4.6 0 0 1-6.5-6.5l7.5-7.5a3.1 3.1 0 0 1 4.4 4.4L10 16.3a1.5 1.5 0 0 1-2.2-2.2L14.5 7.5",
  chart: "M4 4v16h16M8 9l4 4 3-2 5 4",
  chat: "M6 5h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-7l-4 3.5V17H6a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M10 9h9a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-9a1 1 0 0 1-1-1v-9a1 1 0 0 1 1-1zM5 15H4V4h11v1",
  down: "M12 5v14m-6-6l6 6 6-6",
  download: "M12 4v11m-4-4l4 4 4-4M5 20h14",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  history: `${buildCirclePath(12, 12, 8.5)}M12 7.5V12l3 2`,
  incognito: `M3 12h18M6 12l1.5-7h9l1.5 7${buildCirclePath(7.5, 17.5, 2.5)}${buildCirclePath(16.5, 17.5, 2.5)}M10 17h4`,
  key: `${buildCirclePath(8, 15, 4)}M11 12l9-8m-3.5 3l3 3`,
  left: "M14 6l-6 6 6 6",
  memory: "M7 4h10a1 1 0 0 1 1 1v15l-6-4-6 4V5a1 1 0 0 1 1-1z",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  out: "M10 4H5v16h5m1-8h9m-4-4l4 4-4 4",
  person: `${buildCirclePath(12, 8, 4)}M4.5 20a7.5 5.5 0 0 1 15 0`,
  plus: "M12 5v14M5 12h14",
  refresh: "M19.5 12a7.5 7.5 0 1 1-2.4-5.5L19.5 9m0-5v5h-5",
  right: "M10 6l6 6-6 6",
  search: `${buildCirclePath(11, 11, 6.5)}M16 16l4.5 4.5`,
  send: "M12 19V5m-6 6l6-6 6 6",
  settings: `${buildCirclePath(12, 12, 2.8)}M10.3 3.5h3.4l.6 2.5 1.7 1 2.5-.7 1.7 2.9-1.9 1.8v2l1.9 1.8-1.7 2.9-2.5-.7-1.7 1-.6 2.5h-3.4L9.7 18 8 17l-2.5.7-1.7-2.9L5.7 13v-2L3.8 9.2l1.7-2.9L8 7l1.7-1z`,
  stop: "M8 8h8v8H8z",
  sun: `${buildCirclePath(12, 12, 4)}M12 3v1.5m0 15V21M3 12h1.5m15 0H21M5.6 5.6l1 1m10.8 10.8l1 1m0-12.8l-1 1M6.6 17.4l-1 1`,
  system: "M4 5h16v11H4zM9 20h6m-3-4v4",
  thought: "M9 17v-2a6 6 0 1 1 6 0v2zm1 3.5h4",
  tool: "M9 7l-5 5 5 5m6-10l5 5-5 5",
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  upload: "M12 15V4M8 8l4-4 4 4M5 20h14",
};

export function renderIcon(name) {
  return createSvgElement(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    createSvgElement("path", { d: PATHS[name] }),
  );
}
