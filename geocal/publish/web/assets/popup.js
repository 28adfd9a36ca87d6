// What a tap shows: the estimate there, its recent hours, and any instrument under the finger.

const CHART = { width: 248, height: 78, left: 24, top: 8, bottom: 16 };

function chip(value) {
  const { name, colour } = airScale().band(value);
  const swatch = element("i", { style: `background:${colour}` });
  return element("span", { class: "chip" }, swatch, element("span", { class: "category" }, scaleWord(name)));
}

function facts(rows) {
  const known = rows.filter(([, text]) => text);
  return element("dl", {}, ...known.flatMap(([key, text]) => [element("dt", {}, say(key)), element("dd", {}, text)]));
}

const optionalAmount = (value) => (typeof value === "number" ? amount(value) : null);

function instrumentCard(instrument, entry) {
  const { kind, id, name, flag, value, raw, heldout, minute } = instrument;
  const start = Date.parse(entry.start);
  const timed = typeof minute === "number";
  const measured = Math.min(timed ? start + minute * 60e3 : start + HOUR_MS, Date.now());
  const when = timed ? `${clock(measured, TIME)} · ${ago(measured)}` : ago(measured);
  const readings =
    kind === "sensors"
      ? [["calibrated", flag === "ok" && optionalAmount(value)], ["raw", optionalAmount(raw)]]
      : [["measured", optionalAmount(value)], ["heldout", optionalAmount(heldout)]];
  return element(
    "section",
    { class: "instrument" },
    element("h3", {}, element("i", { class: `mark ${kind}` }), say(kind === "sensors" ? "sensor" : "station")),
    element("p", { class: "name" }, name && name !== id ? `${name} (${id})` : `${id}`),
    facts([...readings, ["reading", when]]),
    flag !== "ok" && element("p", { class: "left-out" }, say("left_out", { reason: say(`flag_${flag}`) })),
  );
}

/** Bars for a day of hours that holds the one shown. A missing hour leaves a gap. */
async function chart(entry, place) {
  const offset = (other) => (Date.parse(other.start) - Date.parse(entry.start)) / HOUR_MS;
  const last = Math.max(...hours.map(offset).filter((ahead) => ahead <= 12));
  const recent = hours.filter((other) => offset(other) <= last && offset(other) >= last - 24);
  const values = await Promise.all(recent.map((other) => valueAt(other, "estimate", place).catch(() => null)));
  if (values.filter((value) => value !== null).length < 2) return "";

  const { width, height, left, top, bottom } = CHART;
  const floor = height - bottom;
  const most = Math.max(10, Math.ceil(Math.max(...values) / 10) * 10);
  const step = (width - left) / (last - offset(recent[0]) + 1);
  const label = (x, y, anchor, text) => element("svg:text", { x, y, "text-anchor": anchor }, text);
  const bars = recent.map((other, n) => {
    if (values[n] === null) return null;
    const tall = Math.max(1, (values[n] / most) * (floor - top));
    const x = left + (offset(other) - offset(recent[0])) * step + 1;
    const shape = { x, y: floor - tall, width: step - 2, height: tall, rx: 1.5 };
    const style = { fill: airScale().colour(values[n]), class: other.stamp === entry.stamp ? "shown" : "" };
    const title = element("svg:title", {}, `${clock(other.start, TIME)} ${amount(values[n])}`);
    return element("svg:rect", { ...shape, ...style }, title);
  });
  return element(
    "svg:svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": say("recent_here") },
    element("svg:path", { d: `M${left} ${top}H${width}M${left} ${floor}H${width}` }),
    label(left - 4, top + 3, "end", `${most}`),
    label(left - 4, floor + 3, "end", "0"),
    label(left, height - 2, "start", clock(recent[0].start, { ...DAY, ...TIME })),
    label(width, height - 2, "end", clock(recent.at(-1).start, { ...DAY, ...TIME })),
    ...bars,
  );
}

async function estimateCard(entry, place) {
  const compared = ["raw", "stations_only"].includes(state.layer) ? [state.layer] : [];
  const layers = ["estimate", "low", "high", ...compared];
  const [value, low, high, other] = await Promise.all(layers.map((layer) => valueAt(entry, layer, place)));
  if (value === null) return element("section", { class: "estimate" }, element("h3", {}, say("no_estimate")));
  const range = low !== null && high !== null && say("range", { low: low.toFixed(1), high: high.toFixed(1) });
  return element(
    "section",
    { class: "estimate" },
    element("h3", {}, say("estimate_here")),
    element(
      "p",
      { class: "headline" },
      element("span", {}, element("b", { class: "value" }, value.toFixed(1)), ` ${settings.unit} `),
      chip(value),
    ),
    range && element("p", { class: "range" }, range),
    compared.length && facts([[`layer_${state.layer}`, optionalAmount(other)]]),
  );
}

/** Returns the function that opens the popup at a place or, given none, brings it up to date. */
function popupOn(map) {
  const popup = L.popup({ minWidth: CHART.width, maxWidth: CHART.width, closeOnClick: false });
  popup.on("remove", () => document.body.classList.remove("reading"));
  let newest = null;
  return async ({ entry, instruments }, tapped) => {
    if (!tapped && !popup.isOpen()) return;
    const place = tapped ?? popup.getLatLng();
    const request = (newest = {});
    const estimate = await estimateCard(entry, place);
    if (request !== newest) return;
    // The old chart holds its place while the hours play, so that the popup does not jump.
    const history = element("div", {}, !tapped && popup.getContent().querySelector(".chart"));
    const cards = instrumentsAt(map, instruments, place).map((found) => instrumentCard(found, entry));
    const content = element("div", {}, estimate, history, ...cards);
    document.body.classList.add("reading");
    map.invalidateSize({ pan: false });
    Object.assign(popup.options, { maxHeight: map.getSize().y - 70, autoPan: Boolean(tapped) });
    popup.setLatLng(place).setContent(content).openOn(map);
    if (tapped) byId("spoken").textContent = content.innerText;
    history.replaceChildren(await chart(entry, place));
    if (request === newest) popup.update();
  };
}
