// The page's data, as json_output.cc writes it and page.js completes it. Sizes are in bytes.

interface Owner {
  name: string;
  bytes: number;
  blocks: number;
  // The name of a variable of the style sheet.
  colour: string;
}

interface Piece {
  // In hexadecimal.
  address: string;
  // From the end of the piece before.
  gap: number;
  span: number;
  bytes: number;
  blocks: number;
  owner: Owner;
  stream: number;
  event: number;
}

type PieceRow = [string, number, number, number, number, number, number, number];

interface Moment {
  label: string;
  event: number;
  live: number;
  held: number;
  owners: Owner[];
  pieceRows: PieceRow[];
  pieces: Piece[];
  // The blocks keep their addresses, and have no memory.
  isAsleep?: boolean;
}

interface Pool {
  name: string;
  held: number;
  live: number;
  asleep: number;
}

interface Sample {
  least: number;
  most: number;
  held: number;
}

interface MemoryReport {
  title: string;
  allocator: string;
  limit: number;
  earlierEvents: number;
  events: number;
  peakHeld: number;
  eventsPerSample: number;
  sampleRows: [number, number, number][];
  samples: Sample[];
  peak: Moment;
  refusal: { bytes: number; owner: string; message: string; moment: Moment; pools: Pool[] } | null;
  moments: Moment[];
}

interface Drawing {
  // It draws in CSS pixels.
  pen: CanvasRenderingContext2D;
  width: number;
  height: number;
  // Reads a variable of the style sheet.
  colour: (name: string) => string;
}

// The timeline's drawing area, which shows the events after `before`, up to `last`.
interface Plot extends Pick<Drawing, "pen" | "colour"> {
  left: number;
  right: number;
  top: number;
  bottom: number;
  ceiling: number;
  before: number;
  last: number;
  x: (event: number) => number;
  y: (bytes: number) => number;
}

// The samples from `start` to before `end`.
interface Column extends Sample {
  start: number;
  end: number;
  left: number;
  width: number;
}

// A piece, or the gap before it. `from` and `to` are shares of the whole map.
interface Segment {
  piece: Piece;
  kind: "piece" | "gap" | "shortened gap";
  from: number;
  to: number;
}

type Rectangle = [x: number, y: number, width: number, height: number];
