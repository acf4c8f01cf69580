// The live blocks of one moment, by address, wrapped over rows as text is.

class AddressMap {
  static #rows = 12;
  static #rowGap = 4;

  #canvas;
  /** @type {Segment[]} */
  #segments = [];
  /** @type {Segment | null} */
  #hovered = null;
  /** @type {Owner | null} */
  #highlightedOwner = null;
  #isAsleep = false;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    canvas.onpointermove = canvas.onpointerdown = (pointer) => this.#hover(pointer);
    canvas.onpointerleave = () => {
      this.#hovered = null;
      hideTooltip();
      this.#draw();
    };
    keepDrawn(canvas, () => this.#draw());
  }

  /** @param {Moment} moment */
  show(moment) {
    this.#segments = AddressMap.#layOut(moment);
    this.#isAsleep = moment.isAsleep ?? false;
    this.#draw();
  }

  /**
   * Dims all others, unless `owner` is null.
   * @param {Owner | null} owner
   */
  highlight(owner) {
    this.#highlightedOwner = owner;
    this.#draw();
  }

  /**
   * Regions can be terabytes apart. Gaps are drawn to scale if the memory that is held and not live
   * could fill them. The widest are shortened until it could, and are then all drawn alike.
   * @param {Moment} moment
   */
  static #layOut({ pieces, live, held }) {
    const gaps = Float64Array.from(pieces, (piece) => piece.gap).sort();
    const room = Math.max(held - live, live / 4);
    let drawn = 0;
    let fitting = 0;
    while (fitting < gaps.length && drawn + gaps[fitting] <= room) drawn += gaps[fitting++];
    const tooWide = gaps[fitting] ?? Infinity;
    // A shortened gap is never narrower than a usual one, which would bunch its neighbours.
    const usualGap = gaps[Math.floor(fitting / 2)];
    const shortGap = Math.max(
      usualGap,
      (live + drawn) / Math.max(200, 4 * (gaps.length - fitting)),
    );

    /** @type {Segment[]} */
    const segments = [];
    let length = 0;
    /** @type {(piece: Piece, kind: Segment["kind"], bytes: number) => void} */
    const add = (piece, kind, bytes) => {
      segments.push({ piece, kind, from: length, to: length + bytes });
      length += bytes;
    };
    for (const piece of pieces) {
      if (piece.gap >= tooWide && piece.gap > shortGap) add(piece, "shortened gap", shortGap);
      else if (piece.gap > 0) add(piece, "gap", piece.gap);
      add(piece, "piece", Math.min(piece.span, piece.bytes + room / 100));
    }
    return segments.map((each) => ({ ...each, from: each.from / length, to: each.to / length }));
  }

  /** @param {PointerEvent} pointer */
  #hover(pointer) {
    const { clientWidth, clientHeight } = this.#canvas;
    const rows = AddressMap.#rows;
    const row = clamp(Math.floor((rows * pointer.offsetY) / clientHeight), 0, rows - 1);
    const at = (row + clamp(pointer.offsetX / clientWidth, 0, 1)) / rows;
    const segment = this.#segments.find((each) => each.to >= at);
    if (segment === undefined) return;
    showTooltip(pointer, ...AddressMap.#describe(segment));
    if (segment === this.#hovered) return;
    this.#hovered = segment;
    this.#draw();
  }

  /**
   * @param {Segment} segment
   * @returns {[string, [string, string][]]}
   */
  static #describe({ piece, kind }) {
    if (kind !== "piece") return ["Not in use", [["Size", formatBytes(piece.gap)]]];
    /** @type {[string, string]} */
    const address = ["Address", `0x${piece.address}`];
    if (piece.blocks > 1) {
      return [
        countOf(piece.blocks, "small block"),
        [
          ["Live", `${formatBytes(piece.bytes)} in ${formatBytes(piece.span)}`],
          address,
          ["The largest is", piece.owner.name],
        ],
      ];
    }
    return [
      piece.owner.name,
      [
        ["Size", `${formatBytes(piece.bytes)} (${countOf(piece.bytes, "byte")})`],
        address,
        ["Stream", `${piece.stream}`],
        [
          "Allocated",
          piece.event > 0 ? `at event ${formatCount(piece.event)}` : "before these events",
        ],
      ],
    ];
  }

  #draw() {
    const { pen, width, height, colour } = startDrawing(this.#canvas);
    const rows = AddressMap.#rows;
    /**
     * Calls `paint` with the segment's rectangle in each row that it touches.
     * @type {(span: {from: number, to: number}, paint: (...area: Rectangle) => void) => void}
     */
    const eachRectangle = ({ from, to }, paint) => {
      for (let row = Math.floor(from * rows); row < to * rows; ++row) {
        const [left, right] = [from, to].map((at) => width * clamp(at * rows - row, 0, 1));
        paint(left, (row * height) / rows, right - left, height / rows - AddressMap.#rowGap);
      }
    };
    /** @type {(...area: Rectangle) => void} */
    const fill = (...rectangle) => pen.fillRect(...rectangle);

    pen.fillStyle = colour("hole");
    eachRectangle({ from: 0, to: 1 }, fill);
    const hatch = AddressMap.#hatch(pen, colour("hatch"));
    /** @type {Record<string, string | CanvasPattern>} */
    const paints = {};
    // A block that sleeps is hatched in its owner's colour.
    const paintFor = (/** @type {string} */ name) => {
      paints[name] ??= this.#isAsleep ? AddressMap.#hatch(pen, colour(name)) : colour(name);
      return paints[name];
    };
    for (const [index, segment] of this.#segments.entries()) {
      const { piece, kind } = segment;
      if (kind === "gap") continue;
      const isShortened = kind === "shortened gap";
      const isDimmed =
        this.#highlightedOwner !== null && (isShortened || piece.owner !== this.#highlightedOwner);
      // A run of small blocks is paler where it has holes.
      const density = isShortened ? 1 : Math.max(piece.bytes / piece.span, 0.4);
      pen.globalAlpha = isDimmed ? 0.12 : density;
      pen.fillStyle = isShortened ? hatch : paintFor(piece.owner.colour);
      // A pixel parts neighbours that are wide enough to spare it. A small block that stands alone
      // gets a whole pixel, so that it shows.
      const hasRoom = (/** @type {Segment | undefined} */ next) =>
        next?.kind !== "piece" && (next ? (next.to - next.from) * rows * width > 2 : true);
      const standsAlone =
        !isShortened && hasRoom(this.#segments[index - 1]) && hasRoom(this.#segments[index + 1]);
      eachRectangle(segment, (x, y, w, h) => {
        if (standsAlone && w < 1) fill(Math.floor(x), y, 1, h);
        else fill(x, y, w > 3 ? w - 1 : w + 0.3, h);
      });
    }
    if (this.#hovered === null) return;
    pen.globalAlpha = 1;
    pen.strokeStyle = colour("text");
    pen.lineWidth = 2;
    eachRectangle(this.#hovered, (x, y, w, h) => pen.strokeRect(x, y + 1, w, h - 2));
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {string} colour
   */
  static #hatch(pen, colour) {
    const size = 5;
    const tile = new OffscreenCanvas(size, size);
    const tilePen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    tilePen.fillStyle = colour;
    for (let i = 0; i < size; ++i) tilePen.fillRect(i, size - 1 - i, 1, 1);
    return pen.createPattern(tile, "repeat") ?? colour;
  }
}
