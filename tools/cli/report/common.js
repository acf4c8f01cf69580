// Text, tooltips and canvases. page.cc joins the scripts into one module, this one first.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/**
 * A string among the children becomes a text node, so it is never read as markup.
 * @param {string} name
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(name, className, ...children) {
  const node = document.createElement(name);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * A user's text, with the characters that would hide or reorder it spelled out.
 * @param {string} text
 */
function printable(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/** @param {number} count */
const formatCount = (count) => count.toLocaleString("en-US");
/** @type {(count: number, noun: string) => string} */
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(part: number, whole: number) => string} */
const formatShare = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;

/** @param {number} bytes */
function formatBytes(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const power = Math.floor(Math.log2(bytes) / 10);
  return `${(bytes / 1024 ** power).toFixed(2)} ${"KMGTPE"[power - 1]}iB`;
}

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/**
 * @param {PointerEvent} pointer
 * @param {string} title
 * @param {[label: string, value: string][]} rows
 */
function showTooltip(pointer, title, rows) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(
    element("strong", "", title),
    ...rows.map((row) => element("div", "", ...row.map((text) => element("span", "", text)))),
  );
  tooltip.hidden = false;
  /** @type {(at: number, size: number, room: number) => number} */
  const place = (at, size, room) => Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 0);
  const page = document.documentElement;
  tooltip.style.left = `${place(pointer.clientX, tooltip.offsetWidth, page.clientWidth)}px`;
  tooltip.style.top = `${place(pointer.clientY, tooltip.offsetHeight, page.clientHeight)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * Calls `draw` now, and whenever the canvas's size or the colour scheme changes.
 * @param {HTMLCanvasElement} canvas
 * @param {() => void} draw
 */
function keepDrawn(canvas, draw) {
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
}

/**
 * Clears the canvas.
 * @param {HTMLCanvasElement} canvas
 * @returns {Drawing}
 */
function startDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height, colour: (name) => style.getPropertyValue(`--${name}`) };
}
