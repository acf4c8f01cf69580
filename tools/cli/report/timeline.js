// Live and held memory after each event. Dragging zooms.

class Timeline {
  static #margin = { left: 76, right: 8, top: 24, bottom: 26 };

  #canvas;
  #report;
  #onZoom;
  // The samples in view.
  #start = 0;
  #end;
  /**
   * Runs of those samples, each at least a pixel wide.
   * @type {Column[]}
   */
  #columns = [];
  /** @type {Column | null} */
  #hovered = null;
  /** @type {Column | null} */
  #dragStart = null;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {MemoryReport} report
   * @param {(hidesEvents: boolean) => void} onZoom
   */
  constructor(canvas, report, onZoom) {
    this.#canvas = canvas;
    this.#report = report;
    this.#onZoom = onZoom;
    this.#end = report.samples.length;
    if (this.#end > 0) {
      canvas.onpointermove = (pointer) => this.#hover(pointer);
      canvas.onpointerleave = canvas.onpointercancel = () => this.#leave();
      canvas.onpointerdown = (pointer) => this.#press(pointer);
      canvas.onpointerup = (pointer) => this.#release(pointer);
    }
    keepDrawn(canvas, () => this.#draw());
  }

  zoom(start = 0, end = this.#report.samples.length) {
    [this.#start, this.#end] = [start, end];
    this.#onZoom(end - start < this.#report.samples.length);
    this.#leave();
  }

  /** @param {PointerEvent} pointer */
  #press(pointer) {
    if (pointer.button !== 0) return;
    this.#canvas.setPointerCapture(pointer.pointerId);
    this.#dragStart = this.#columnAt(pointer);
    this.#hover(pointer);
  }

  /** @param {PointerEvent} pointer */
  #release(pointer) {
    const [from, to] = [this.#dragStart, this.#columnAt(pointer)];
    this.#dragStart = null;
    if (from === null || Math.abs(from.left - to.left) < 4) return;
    this.zoom(Math.min(from.start, to.start), Math.max(from.end, to.end));
  }

  /** @param {PointerEvent} pointer */
  #hover(pointer) {
    this.#hovered = this.#columnAt(pointer);
    const { start, end, least, most, held } = this.#hovered;
    this.#draw();
    const [first, last] = [this.#eventsBefore(start) + 1, this.#eventsBefore(end)];
    if (first === last) {
      showTooltip(pointer, `After event ${formatCount(first)}`, [
        ["Live", formatBytes(most)],
        ["Held", formatBytes(held)],
      ]);
    } else {
      showTooltip(pointer, `Events ${formatCount(first)} to ${formatCount(last)}`, [
        ["Most live", formatBytes(most)],
        ["Least live", formatBytes(least)],
        ["Most held", formatBytes(held)],
      ]);
    }
  }

  #leave() {
    this.#hovered = this.#dragStart = null;
    hideTooltip();
    this.#draw();
  }

  /** @param {PointerEvent} pointer */
  #columnAt(pointer) {
    return this.#columns.findLast((column) => column.left <= pointer.offsetX) ?? this.#columns[0];
  }

  /** @param {number} sample */
  #eventsBefore(sample) {
    const { earlierEvents, events, eventsPerSample } = this.#report;
    return earlierEvents + Math.min(sample * eventsPerSample, events);
  }

  /**
   * @param {number} left
   * @param {number} width
   */
  #layOut(left, width) {
    const inView = this.#end - this.#start;
    const count = Math.min(inView, Math.max(Math.floor(width), 1));
    /** @param {number} index */
    const startOf = (index) => this.#start + Math.floor((index * inView) / count);
    /** @param {number} index */
    const leftOf = (index) => Math.round(left + (index * width) / count);
    this.#columns = Array.from({ length: count }, (_, index) => {
      const [start, end] = [startOf(index), startOf(index + 1)];
      const samples = this.#report.samples.slice(start, end);
      return {
        start,
        end,
        left: leftOf(index),
        width: leftOf(index + 1) - leftOf(index),
        least: Math.min(...samples.map((sample) => sample.least)),
        most: Math.max(...samples.map((sample) => sample.most)),
        held: Math.max(...samples.map((sample) => sample.held)),
      };
    });
  }

  #draw() {
    const { pen, width, height, colour } = startDrawing(this.#canvas);
    const { left, top } = Timeline.#margin;
    const [right, bottom] = [width - Timeline.#margin.right, height - Timeline.#margin.bottom];
    this.#layOut(left, right - left);

    const { limit, peak, peakHeld, refusal } = this.#report;
    // A limit far above the use would flatten the plot.
    const highest = Math.max(peak.live, peakHeld, 1024);
    const showsLimit = limit > 0 && limit <= 2 * highest;
    const ceiling = 1.04 * Math.max(highest, showsLimit ? limit : 0);
    const [before, last] = [this.#eventsBefore(this.#start), this.#eventsBefore(this.#end)];
    /** @type {Plot} */
    const plot = {
      pen,
      colour,
      left,
      right,
      top,
      bottom,
      ceiling,
      before,
      last,
      x: (event) => left + ((right - left) * (event - before - 0.5)) / (last - before),
      y: (bytes) => bottom - ((bottom - top) * bytes) / ceiling,
    };

    Timeline.#drawAxes(plot);
    this.#drawColumns(plot);
    if (showsLimit) {
      Timeline.#drawRule(plot, "alarm", left, plot.y(limit), right, plot.y(limit));
      pen.textAlign = "left";
      pen.fillText("limit", left + 4, plot.y(limit) - 8);
    }
    // A refusal lies between two events.
    const refusedAt = refusal === null ? -1 : refusal.moment.event - 0.5;
    const showsRefusal = refusedAt > before && refusedAt < last + 1;
    const refusalX = last > before ? plot.x(refusedAt) : right;
    const labelSide = refusalX > left + 110 ? -1 : 1;
    if (showsRefusal) {
      Timeline.#drawRule(plot, "alarm", refusalX, top - 18, refusalX, bottom);
      pen.textAlign = labelSide < 0 ? "right" : "left";
      pen.fillText("out of memory", refusalX + 6 * labelSide, top - 12);
    }
    if (peak.event > before && peak.event <= last) {
      const x = plot.x(peak.event);
      Timeline.#drawRule(plot, "text", x, top - 4, x, bottom);
      pen.textAlign = "center";
      const isCrowded = showsRefusal && Math.abs(x - (refusalX + 45 * labelSide)) < 65;
      if (!isCrowded) pen.fillText("peak", Math.min(x, right - 10), top - 12);
    }
    this.#drawSelection(plot);
  }

  /** @param {Plot} plot */
  static #drawAxes({ pen, colour, left, right, bottom, ceiling, before, last, x, y }) {
    pen.textAlign = "right";
    const byteStep = 2 ** Math.ceil(Math.log2(ceiling / 6));
    for (let bytes = 0; bytes <= ceiling; bytes += byteStep) {
      pen.fillStyle = colour("rule");
      pen.fillRect(left, Math.round(y(bytes)), right - left, 1);
      pen.fillStyle = colour("muted");
      pen.fillText(formatBytes(bytes).replace(/\.00 |(\.\d)0 /, "$1 "), left - 8, y(bytes));
    }

    pen.textAlign = "center";
    const leastStep = Math.max(((last - before) * 110) / Math.max(right - left, 1), 1);
    const decade = 10 ** Math.floor(Math.log10(leastStep));
    const step = decade * ([1, 2, 5].find((factor) => decade * factor >= leastStep) ?? 10);
    for (let event = (Math.floor(before / step) + 1) * step; event <= last; event += step) {
      const label = formatCount(event);
      pen.fillRect(Math.round(x(event)), bottom, 1, 4);
      pen.fillText(
        label,
        Math.min(x(event), right - pen.measureText(label).width / 2),
        bottom + 15,
      );
    }
  }

  /** @param {Plot} plot */
  #drawColumns({ pen, colour, bottom, y }) {
    for (const [name, key] of /** @type {const} */ ([
      ["live-range", "most"],
      ["live", "least"],
    ])) {
      pen.fillStyle = colour(name);
      for (const column of this.#columns) {
        pen.fillRect(column.left, y(column[key]), column.width, bottom - y(column[key]));
      }
    }
    pen.beginPath();
    for (const { left, width, held } of this.#columns) {
      pen.lineTo(left, y(held));
      pen.lineTo(left + width, y(held));
    }
    pen.strokeStyle = colour("held");
    pen.lineWidth = 2;
    pen.stroke();
  }

  /**
   * A dashed line. It leaves the pen in its colour, for a label.
   * @param {Plot} plot
   * @param {string} name
   * @param {number} fromX
   * @param {number} fromY
   * @param {number} toX
   * @param {number} toY
   */
  static #drawRule({ pen, colour }, name, fromX, fromY, toX, toY) {
    pen.strokeStyle = pen.fillStyle = colour(name);
    pen.lineWidth = 1;
    pen.setLineDash([4, 3]);
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    pen.lineTo(toX, toY);
    pen.stroke();
  }

  /** @param {Plot} plot */
  #drawSelection({ pen, colour, top, bottom }) {
    if (this.#hovered === null) return;
    const ends = [this.#hovered, this.#dragStart ?? this.#hovered];
    const left = Math.min(...ends.map((column) => column.left));
    const right = Math.max(...ends.map((column) => column.left + column.width));
    pen.globalAlpha = right - left > 2 ? 0.15 : 0.7;
    pen.fillStyle = colour("text");
    pen.fillRect(left, top, right - left, bottom - top);
  }
}
