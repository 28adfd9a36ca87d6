// Ties the parts together: the state in the address, the map's controls, and new hours.

const DEFAULTS = {
  layer: "estimate",
  show: "surface,stations,sensors",
  palette: settings.palette,
  language: preferredLanguage(),
};
const CHOICES = {
  layer: ["estimate", "uncertainty", "raw", "stations_only"],
  palette: ["standard", "colour_vision"],
  language: languages,
};

/** The hour that the address names, until it has been looked for. */
let wanted = null;

/** Take the choices, the hour and the view from the address. */
function readAddress(map) {
  const fields = new URLSearchParams(location.hash.slice(1));
  [wanted, state.pinned] = [fields.get("hour"), false];
  for (const [key, choices] of Object.entries(CHOICES)) {
    state[key] = choices.includes(fields.get(key)) ? fields.get(key) : DEFAULTS[key];
  }
  state.show = new Set((fields.get("show") ?? DEFAULTS.show).split(","));
  const view = fields.get("map")?.split("/").map(parseFloat);
  map.invalidateSize({ pan: false });
  if (view?.length === 3 && view.every(Number.isFinite)) map.setView(view.slice(1), view[0], { animate: false });
  else showRegion(map);
}

function writeAddress(map) {
  // A notebook's frame has no address to write to.
  if (wanted || !/^(https?|file):$/.test(location.protocol)) return;
  const { lat, lng } = map.getCenter();
  const fields = [`map=${map.getZoom()}/${lat.toFixed(5)}/${lng.toFixed(5)}`];
  if (state.pinned) fields.push(`hour=${state.entry.stamp}`);
  for (const [key, usual] of Object.entries(DEFAULTS)) {
    const value = key === "show" ? [...state.show].map(encodeURIComponent).join() : state[key];
    if (value !== usual) fields.push(`${key}=${value}`);
  }
  history.replaceState(null, "", `#${fields.join("&")}`);
}

/** Fit the view to the region. Far specks, such as small islands, would only shrink the rest. */
function showRegion(map) {
  const boxes = settings.outline.map((ring) => L.latLngBounds(ring));
  const area = (box) => (box.getEast() - box.getWest()) * (box.getNorth() - box.getSouth());
  const largest = Math.max(...boxes.map(area));
  const main = boxes.filter((box) => area(box) >= largest / 50).reduce((all, box) => all.extend(box));
  map.fitBounds(main, { padding: [14, 14], animate: false });
}

function addControls(map, tap, report) {
  const zoom = L.control.zoom({ position: "topright" }).addTo(map).getContainer();
  [zoom.firstChild.dataset.label, zoom.lastChild.dataset.label] = ["zoom_in", "zoom_out"];
  const bar = L.control({ position: "topright" });
  const button = (id, onclick) => Object.assign(element("button", { id, type: "button", "data-label": id }), { onclick });
  bar.onAdd = () =>
    element(
      "div",
      { class: "leaflet-bar" },
      button("whole_region", () => showRegion(map)),
      isSecureContext && button("my_location", () => map.locate()),
    );
  L.DomEvent.disableClickPropagation(bar.addTo(map).getContainer());
  L.control.scale({ imperial: false }).addTo(map);
  map.attributionControl.setPrefix('<a href="https://leafletjs.com">Leaflet</a>');

  const container = map.getContainer();
  container.role = "application";
  container.append(element("p", { id: "keys", "data-word": "keys" }), element("p", { id: "hint", "data-word": "hint" }));
  container.setAttribute("aria-labelledby", "title keys");
  map.once("popupopen", () => byId("hint").remove());
  // Leaflet focuses the map on a click too, so :focus-visible cannot tell keys from fingers.
  container.addEventListener("keyup", () => container.classList.add("by-keys"));
  container.addEventListener("pointerdown", () => container.classList.remove("by-keys"));
  map.on("click", ({ latlng }) => tap(latlng));
  container.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target === container) tap(map.getCenter());
  });
  map.on("locationerror", () => report("no_location"));
  map.on("locationfound", ({ latlng }) => {
    const turns = Math.round((map.getCenter().lng - latlng.lng) / 360);
    const place = L.latLng(latlng.lat, latlng.lng + 360 * turns);
    map.setView(place, Math.max(map.getZoom(), 10), { animate: false });
    tap(place);
  });
}

async function start({ map, surface, tiles }) {
  byId("waiting").remove();
  byId("heading").after(map.getContainer());
  document.body.classList.add("started");
  readAddress(map);
  state.entry = hours.at(-1);
  // OpenStreetMap answers a page on disk, which can send no referrer, with error tiles.
  const tilesLeftOut = tiles && settings.tiles_need_referrer && location.protocol === "file:";
  const drawSurface = surfaceLayer(map, surface);
  const drawInstruments = instrumentLayer(map);
  const showPopup = popupOn(map);
  /** What is on screen. It trails the state while an hour loads. */
  let shown = { entry: state.entry, hour: await part(state.entry, "hour"), instruments: [] };
  let [newest, trouble] = [null, null];

  const report = (key) => showHeading(shown, (trouble = key));
  const draw = () => {
    drawInstruments(shown.instruments);
    return drawSurface(state.show.has("surface") && shown.cells, shown.hour.grid, layerScale(shown.layer));
  };

  async function change(choices) {
    Object.assign(state, choices);
    const { entry, layer } = state;
    const request = (newest = {});
    document.body.ariaBusy = true;
    showChoices();
    showTimeline();
    const loads = [part(entry, "hour"), cellsOf(entry, layer), instrumentsOf(entry)];
    const [hour, cells, instruments] = await Promise.all(loads).catch(() => []);
    if (request !== newest) return;
    // If loading fails, the hour on screen stays, under its own time, with its own legend.
    if (hour) shown = { entry, layer, hour, cells, instruments };
    else state.layer = shown.layer ?? DEFAULTS.layer;
    report(hour ? null : "not_loaded");
    showPanels();
    writeAddress(map);
    if (shown.cells) await draw();
    showPopup(shown).catch(() => report("not_loaded"));
    if (request === newest) document.body.ariaBusy = false;
  }

  function showPanels() {
    showWords();
    showChoices();
    showLegend();
    showFacts(shown, tilesLeftOut);
    showTimeline();
  }

  /** Learn of new and revised hours, and show the one that is `wanted`, pinned or newest. */
  async function refresh({ redraw } = {}) {
    // Asked twice, since the visitor may move the slider while the list loads.
    const stamp = () => wanted || (state.pinned && state.entry.stamp);
    if (isPublicMap()) await refreshHours(stamp());
    const kept = hours.find((entry) => entry.stamp === stamp());
    const missing = wanted && !kept;
    Object.assign(state, { entry: kept ?? hours.at(-1), pinned: Boolean(kept) });
    const { version, path } = state.entry;
    const same = version === shown.entry.version && path === shown.entry.path;
    wanted = null;
    if (redraw || !same || trouble === "not_loaded") await change({});
    showTimeline();
    if (trouble !== "not_loaded") report(missing ? "no_such_hour" : null);
  }

  // A part that will not load has most often been revised since the list was read.
  const recovering = (action) => async (argument) => {
    await action(argument).catch(() => report("not_loaded"));
    if (trouble === "not_loaded") await refresh();
  };
  addControls(map, recovering((place) => showPopup(shown, place)), report);
  listenToPanel(recovering(change));
  listenToTimeline(recovering(change));
  report(null);
  showPanels();
  // The panels have their size only now, and the map has what they leave.
  readAddress(map);
  if (tiles && !tilesLeftOut) tiles.addTo(map);
  new ResizeObserver(() => map.invalidateSize({ pan: false })).observe(map.getContainer());
  map.on("moveend resize", () => (writeAddress(map), shown.cells && draw()));
  addEventListener("hashchange", () => {
    readAddress(map);
    refresh({ redraw: true });
  });
  await refresh({ redraw: true });
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

window.geocal = { receive, list, start };
