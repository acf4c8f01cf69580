// Reads the data that json_output.cc wrote, and fills in the page.

const ownerColours = 10;
const ownersAtFirst = 10;

// Names the columns of the rows, and gives an owner the same colour at each moment.
function readReport() {
  /** @type {MemoryReport} */
  const report = JSON.parse(byId("data").textContent);
  report.samples = report.sampleRows.map(([least, most, held]) => ({ least, most, held }));
  report.peak.label = "at the peak";
  report.moments = [report.peak];
  if (report.refusal !== null) {
    report.refusal.moment.label = "at the refusal";
    report.refusal.moment.isAsleep = report.refusal.pools[0]?.asleep > 0;
    report.moments.unshift(report.refusal.moment);
  }

  const owners = report.moments.flatMap((moment) => moment.owners);
  const names = [...new Set(owners.sort((a, b) => b.bytes - a.bytes).map(({ name }) => name))];
  for (const owner of owners) {
    const rank = names.indexOf(owner.name);
    owner.colour = rank < ownerColours ? `owner-${rank}` : "owner-other";
    owner.name = printable(owner.name);
  }
  for (const moment of report.moments) {
    moment.pieces = moment.pieceRows.map(
      ([address, gap, span, bytes, blocks, owner, stream, event]) => ({
        address,
        gap,
        span,
        bytes,
        blocks,
        owner: moment.owners[owner],
        stream,
        event,
      }),
    );
  }
  return report;
}

/** @param {MemoryReport} report */
function showHeader({ title, allocator, refusal }) {
  document.title = `${printable(title)} · ${document.title}`;
  byId("title").append(printable(title));
  byId("subject").append(`From ${printable(allocator)}`);
  if (refusal === null) return;
  byId("refusal").hidden = false;
  byId("request").append(
    `Event ${formatCount(refusal.moment.event)} asked for ${formatBytes(refusal.bytes)}`,
    ...(refusal.owner === "" ? [] : [", for ", element("b", "", printable(refusal.owner))]),
    ".",
  );
  byId("message").append(refusal.message.split("\n").map(printable).join("\n"));
}

/** @param {MemoryReport} report */
function showFigures({ peak, peakHeld, limit, events, earlierEvents }) {
  const figures = [
    ["Peak live", formatBytes(peak.live), `at event ${formatCount(peak.event)}`],
    [
      "Peak held",
      formatBytes(peakHeld),
      peak.live > 0 ? `${(peakHeld / peak.live).toFixed(2)}× the peak live` : "",
    ],
    ["Limit", formatBytes(limit), limit > 0 ? `${formatShare(peakHeld, limit)} held at most` : ""],
    [
      "Events",
      formatCount(events),
      earlierEvents > 0
        ? `the latest of ${formatCount(earlierEvents + events)}`
        : "allocations and frees",
    ],
  ];
  byId("figures").append(
    ...figures.map(([label, value, note]) =>
      element(
        "div",
        "card",
        element("dt", "", label),
        element("dd", "value", value),
        element("dd", "note", note),
      ),
    ),
  );
}

/** @param {MemoryReport} report */
function showTimeline(report) {
  const unzoom = byId("unzoom");
  const timeline = new Timeline(canvasById("timeline"), report, (zoomed) =>
    unzoom.toggleAttribute("hidden", !zoomed),
  );
  unzoom.onclick = () => timeline.zoom();
  byId("timeline-note").append(
    report.events === 0
      ? "There are no events."
      : "By event. Where a pixel covers several, pale blue spans the least to the most live. " +
          "Drag to zoom.",
  );
}

/** @param {MemoryReport} report */
function showPools({ refusal }) {
  const pools = refusal?.pools ?? [];
  byId("pools-card").hidden = pools.length === 0;
  const largest = Math.max(...pools.map(({ held, asleep }) => held + asleep), 1);
  for (const { name, live, held, asleep } of pools) {
    const bars = Object.entries({ live, hole: held - live, shortened: asleep })
      .filter(([, bytes]) => bytes > 0)
      .map(([kind, bytes]) => {
        const bar = element("i", `swatch ${kind}`);
        bar.style.width = `${(99 * bytes) / largest}%`;
        return bar;
      });
    byId("pools").append(
      element(
        "tr",
        "",
        element("td", "", element("bdi", "", printable(name))),
        ...[live, held, asleep].map((bytes) => element("td", "", formatBytes(bytes))),
        element("td", "bar", ...bars),
      ),
    );
  }
}

/**
 * @param {Owner} owner
 * @param {Moment} moment
 * @param {AddressMap} map
 */
function ownerRow(owner, moment, map) {
  const swatch = element("i", "swatch");
  const bar = element("div", "");
  swatch.style.background = bar.style.background = `var(--${owner.colour})`;
  bar.style.width = formatShare(owner.bytes, Math.max(...moment.owners.map(({ bytes }) => bytes)));
  const cells = [
    formatCount(owner.blocks),
    formatBytes(owner.bytes),
    formatShare(owner.bytes, moment.live),
  ];
  const row = element(
    "tr",
    "",
    element("td", "", swatch, element("bdi", "", owner.name)),
    ...cells.map((text) => element("td", "", text)),
    element("td", "bar", bar),
  );
  row.tabIndex = 0;
  row.onpointerenter = row.onfocus = () => map.highlight(owner);
  row.onpointerleave = row.onblur = () => map.highlight(null);
  return row;
}

/**
 * @param {Moment} moment
 * @param {AddressMap} map
 * @param {number} count
 */
function showOwners(moment, map, count) {
  byId("owners-title").textContent = `Top owners ${moment.label}`;
  byId("owners").replaceChildren(
    ...moment.owners.slice(0, count).map((owner) => ownerRow(owner, moment, map)),
  );
  const more = byId("all-owners");
  more.hidden = moment.owners.length <= count;
  more.textContent = `Show ${moment.owners.length - count} more`;
  more.onclick = () => showOwners(moment, map, moment.owners.length);
}

/**
 * @param {Moment} moment
 * @param {AddressMap} map
 */
function showMoment(moment, map) {
  map.show(moment);
  const blocks = moment.owners.reduce((sum, owner) => sum + owner.blocks, 0);
  const state = moment.isAsleep ? "asleep" : "live";
  byId("map-note").textContent =
    `At event ${formatCount(moment.event)}: ${formatBytes(moment.live)} ${state} in ` +
    `${countOf(blocks, "block")}, and ${formatBytes(moment.held)} held. Addresses run like ` +
    "text, from the first live block to the last. Colours are the owners below.";
  showOwners(moment, map, ownersAtFirst);
}

/** @param {MemoryReport} report */
function showMoments({ moments }) {
  const map = new AddressMap(canvasById("map"));
  const buttons = moments.map((moment) => {
    const button = element("button", "", moment.label);
    button.onclick = () => {
      for (const each of buttons) each.setAttribute("aria-pressed", `${each === button}`);
      showMoment(moment, map);
    };
    return button;
  });
  byId("moments").append(...buttons);
  buttons[0].click();
}

const report = readReport();
for (const show of [showHeader, showFigures, showTimeline, showPools, showMoments]) show(report);
