// The panel of the chosen place: the air there, what to do, and the instruments at and near it.

const NEARBY = 5;
/** Where focus goes back to when the panel closes. */
let opener = null;
let pin = null;
let nearby = [];

const paragraph = (kind, ...content) => element("p", { class: kind }, ...content);
const nameOf = ({ id, name }) => (name && name !== id ? `${name} (${id})` : `${id}`);
const kindOf = ({ kind }) => say(kind === "sensors" ? "sensor" : "station");

function facts(rows) {
  const known = rows.filter(([, text]) => text);
  return element("dl", {}, ...known.flatMap(([key, text]) => [element("dt", {}, say(key)), element("dd", {}, text)]));
}

/** A place as a link holds it, so that both read the same cell. Left out, `picked` is what is there. */
const placeAt = ({ lat, lng }, name = "", picked = null) => ({ at: nearRegion(+lat.toFixed(5), +lng.toFixed(5)), name, picked });

function choosePlace(place, { focus, zoom } = {}) {
  if (!byId("place").contains(document.activeElement)) opener = document.activeElement;
  if (zoom) map.setView(place.at, Math.max(map.getZoom(), zoom), { animate: false });
  state.place = place;
  showPlace();
  byId("place").scrollTop = byId("side").scrollTop = 0;
  if (focus) byId("place").focus({ preventScroll: true });
  // These were sought out, so their cards must not lie below the fold.
  if (focus || place.picked?.[0]?.group === "rejected") byId("cards").firstChild?.scrollIntoView({ block: "nearest" });
  writeAddress();
}

function closePlace() {
  if (!state.place || document.body.classList.contains("embedded")) return;
  const within = byId("place").contains(document.activeElement);
  state.place = null;
  showPlace();
  writeAddress();
  if (within) (opener?.offsetParent ? opener : map.getContainer()).focus();
}

/** Fit the map to the room that the panels leave it, with the place still in view. */
function fitMap() {
  const { x, y } = map.getSize();
  if (x === map.getContainer().clientWidth && y === map.getContainer().clientHeight) return;
  const seen = state.place && map.getBounds().contains(state.place.at);
  map.invalidateSize({ animate: false });
  if (seen) map.panInside(state.place.at, { paddingTopLeft: [24, 70], paddingBottomRight: [64, 30], animate: false });
}

/** An instrument stays picked from hour to hour, whether it is used, left out or absent. */
function instrumentCard(picked) {
  const same = shown.instruments.filter(({ kind, id }) => kind === picked.kind && id === picked.id);
  const [instrument] = same.sort((one, other) => one.at.distanceTo(picked.at) - other.at.distanceTo(picked.at));
  const heading = element("h3", {}, element("i", { class: `mark ${picked.kind}` }), kindOf(picked));
  const card = (...body) => element("section", { class: "instrument" }, heading, paragraph("name", nameOf(picked)), ...body);
  if (!instrument) return card(paragraph("left-out", say("absent")));
  const { kind, flag, value, raw, heldout, minute } = instrument;
  const start = Date.parse(shown.entry.start);
  const timed = typeof minute === "number";
  const measured = Math.min(timed ? start + minute * 60e3 : start + HOUR_MS, Date.now());
  const when = timed ? `${clock(measured, TIME)} · ${ago(measured)}` : ago(measured);
  const readings =
    kind === "sensors"
      ? [["calibrated", flag === "ok" && optionalAmount(value)], ["raw", optionalAmount(raw)]]
      : [["measured", optionalAmount(value)], ["heldout", optionalAmount(heldout)]];
  const reason = flag !== "ok" && paragraph("left-out", say("left_out", { reason: say(`flag_${flag}`) || flag }));
  return card(reason, facts([...readings, ["reading", when]]));
}

/** The nearest instruments as buttons, among them the nearest station. The keyboard's way to them. */
function showNearby({ at }) {
  const from = onUnitMap(at);
  const visible = shown.instruments.filter(({ group }) => state.show.has(group));
  visible.sort((one, other) => one.point.distanceTo(from) - other.point.distanceTo(from));
  const station = visible.find(({ group }) => group === "stations");
  nearby = visible.filter((one, n) => n < NEARBY || one === station);
  const row = (one, n) => {
    const where = element("small", {}, `${kindOf(one)} · ${distance(Math.round(one.at.distanceTo(at) / 10) * 10)}`);
    const reading = one.flag === "ok" && one.value !== null ? [swatch(one.value), amount(one.value)] : [say("not_used")];
    const content = [element("span", {}, nameOf(one), " ", where), " ", element("span", { class: "chip" }, ...reading)];
    return element("li", {}, element("button", { id: `nearby-${n}`, type: "button", value: n }, ...content));
  };
  fill("nearby", ...(nearby.length ? [element("h3", {}, say("nearby")), element("ul", {}, ...nearby.map(row))] : []));
}

/** Show the estimate and the advice, and give them as sentences. */
function showEstimate({ at }) {
  const { entry, hour, layer, unsure } = shown;
  const cell = cellAt(hour.grid, at);
  const index = cell ? cell[0] * hour.grid.shape[1] + cell[1] : -1;
  const [value, low, high, other] = ["estimate", "low", "high", "cells"].map((key) => fromTenths(shown[key]?.[index]));
  if (value === null) {
    fill("estimate", paragraph("nothing", say("no_estimate")));
    fill("advice");
    return [say("no_estimate")];
  }
  const range = low !== null && high !== null && say("range", { low: number(low, 1), high: number(high, 1) });
  const doubt = unsure?.[index] && say("unsure_here");
  const figure = element("span", {}, element("b", { class: "value" }, number(value, 1)), ` ${settings.unit} `);
  fill(
    "estimate",
    paragraph("headline", figure, chip(value)),
    range && paragraph("range", range),
    doubt && paragraph("doubt", doubt),
    ["raw", "stations_only"].includes(layer) && facts([[`layer_${layer}`, optionalAmount(other)]]),
  );
  // Advice is for an hour that one is in, and not for a day's mean.
  const { level, colour } = airScale().band(value);
  const advice = [["everyone", `advice_${level}`], ["vulnerable", `sensitive_${level}`]].filter(([, key]) => say(key) && !entry.members);
  byId("advice").style.borderColor = colour;
  fill("advice", ...advice.map(([who, key]) => element("p", {}, element("b", {}, say(who)), ` ${say(key)}`)));
  return [`${amount(value)}, ${category(value)}`, range, doubt, ...advice.map(([who, key]) => `${say(who)} ${say(key)}`)];
}

function showPlace() {
  const { place } = state;
  byId("place").hidden = !place;
  document.body.classList.toggle("reading", Boolean(place));
  pin ??= L.marker([0, 0], { icon: L.divIcon({ className: "pin", iconSize: [24, 24] }), interactive: false, keyboard: false });
  if (place) pin.setLatLng(place.at).addTo(map);
  else pin.remove();
  let spoken = [];
  if (place) fill("place-name", place.name || say("estimate_here"));
  if (place && shown) {
    place.picked ??= instrumentsAt(place.at);
    spoken = [place.name, periodText(shown.entry), ...showEstimate(place), ...place.picked.map(nameOf)];
    fill("cards", ...(shown.entry.members ? [] : place.picked.map(instrumentCard)));
    showNearby(place);
  } else if (place) {
    fill("estimate", paragraph("nothing", say(trouble ?? "loading")));
  }
  runHooks("place");
  // While the hours play, a screen reader could not keep up.
  fill("spoken", document.body.classList.contains("playing") ? "" : spoken.filter(Boolean).map((text) => text.replace(/\.$/, "")).join(". "));
  fitMap();
}

function listenToPlace() {
  byId("close-place").onclick = closePlace;
  for (const node of [byId("place"), map.getContainer()]) {
    node.addEventListener("keydown", ({ key }) => key === "Escape" && closePlace());
  }
  byId("nearby").onclick = ({ target }) => {
    const instrument = nearby[target.closest("button")?.value];
    if (!instrument) return;
    map.panInside(instrument.at, { padding: [60, 60], animate: false });
    choosePlace(placeAt(instrument.at, "", [instrument]), { focus: true });
  };
}
