// Ties the parts together: the state in the address, the map's controls, and changes of hour.
// Where hours come from is the `archive`'s business: see single.js and calendar.js.

const CHOICES = {
  layer: ["estimate", "uncertainty", "raw", "stations_only"],
  palette: ["standard", "colour_vision"],
  language: languages,
};
const DEFAULTS = {
  layer: "estimate",
  show: "surface,stations,sensors",
  palette: settings.palette,
  language: preferredLanguage(),
};

/** The key of the phrase that says what last went wrong. */
let trouble = null;
/** Identifies the change that was asked for last. */
let newestChange = null;
/** Whether the address asks for something that is not on screen yet. */
let addressPending = true;
let draw = null;
let tilesLeftOut = false;

const chosen = (fields, key) => (CHOICES[key].includes(fields.get(key)) ? fields.get(key) : DEFAULTS[key]);

function numbersIn(text, separator, count) {
  const numbers = text?.split(separator).map(parseFloat);
  return numbers?.length === count && numbers.every(Number.isFinite) ? numbers : null;
}

function placeIn(fields) {
  const [lat, lng] = numbersIn(fields.get("place"), ",", 2) ?? [];
  return Math.abs(lat) <= 90 ? placeAt({ lat, lng }, fields.get("name")?.slice(0, 100)) : null;
}

function placeFields({ at, name }) {
  return [`place=${at.lat.toFixed(5)},${at.lng.toFixed(5)}`, name && `name=${encodeURIComponent(name)}`];
}

/** A zoom that shows a town, or a district of a region that is itself a town. */
function zoomForPlaces() {
  const whole = map.getBoundsZoom(L.latLngBounds(settings.outline.flat()));
  return Math.min(Math.max(whole + 1, 10), 15);
}

/** Take the choices, the hour, the place and the view from the address. */
function readAddress() {
  const fields = addressFields();
  addressPending = true;
  runHooks("address", fields);
  for (const key of Object.keys(CHOICES)) state[key] = chosen(fields, key);
  state.show = new Set((fields.get("show") ?? DEFAULTS.show).split(","));
  Object.assign(state, { hour: fields.get("hour"), day: fields.get("day"), place: placeIn(fields) });
  showPanels();
  // The panels have their size only now, and the map has what they leave.
  const view = numbersIn(fields.get("map"), "/", 3);
  if (view) map.setView(view.slice(1), view[0], { animate: false });
  else if (state.place) map.setView(state.place.at, zoomForPlaces(), { animate: false });
  else showRegion();
}

/** The fragment that restores what is on screen, but for any `changes`. */
function fragment(changes = {}) {
  const { hour, day, place, show, view = true, ...rest } = { ...state, ...shown?.time, ...changes };
  const { lat, lng } = map.getCenter();
  const choices = { ...rest, show: [...show].map(encodeURIComponent).join() };
  const fields = [
    view && `map=${map.getZoom()}/${lat.toFixed(5)}/${lng.toFixed(5)}`,
    hour && `hour=${hour}`,
    day && `day=${day}`,
    ...Object.keys(DEFAULTS).map((key) => choices[key] !== DEFAULTS[key] && `${key}=${choices[key]}`),
    ...(place ? placeFields(place) : []),
    rest.embed && "embed=1",
  ];
  return `#${fields.filter(Boolean).join("&")}`;
}

function writeAddress() {
  // A notebook's frame has no address to write to. Until it has been shown, a link stays as it is.
  if (!shown || addressPending || !/^(https?|file):$/.test(location.protocol)) return;
  if (location.hash !== fragment()) history.replaceState(null, "", fragment());
  archive.showLinks();
}

/** Fit the view to the region. Far specks, such as small islands, would only shrink the rest. */
function showRegion() {
  const boxes = settings.outline.map((ring) => L.latLngBounds(ring));
  const area = (box) => (box.getEast() - box.getWest()) * (box.getNorth() - box.getSouth());
  const largest = Math.max(...boxes.map(area));
  const main = boxes.filter((box) => area(box) >= largest / 50).reduce((all, box) => all.extend(box));
  const search = byId("finder")?.offsetHeight ?? 0;
  map.fitBounds(main, { paddingTopLeft: [14, 14 + search], paddingBottomRight: [14, 14], animate: false });
}

const mapButton = (id, onclick) => Object.assign(element("button", { id, type: "button", "data-label": id }), { onclick });

function addControls() {
  const zoom = L.control.zoom({ position: "topright" }).addTo(map).getContainer();
  [zoom.firstChild.dataset.label, zoom.lastChild.dataset.label] = ["zoom_in", "zoom_out"];
  const bar = L.control({ position: "topright" });
  const buttons = [mapButton("whole_region", showRegion), isSecureContext && mapButton("my_location", () => map.locate())];
  bar.onAdd = () => element("div", { class: "leaflet-bar", id: "views" }, ...buttons);
  L.DomEvent.disableClickPropagation(bar.addTo(map).getContainer());
  L.control.scale({ imperial: false }).addTo(map);
  map.attributionControl.setPrefix('<a href="https://leafletjs.com">Leaflet</a>');

  const container = map.getContainer();
  container.setAttribute("role", "application");
  container.append(element("p", { id: "keys", "data-word": "keys" }), element("p", { id: "hint", "data-word": "hint" }));
  container.setAttribute("aria-labelledby", "title keys");
  // Leaflet focuses the map on a click too, so :focus-visible cannot tell keys from fingers.
  document.addEventListener("keydown", () => container.classList.add("by-keys"));
  document.addEventListener("pointerdown", () => container.classList.remove("by-keys"));
  map.on("click", ({ latlng }) => choosePlace(placeAt(latlng)));
  container.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target === container) choosePlace(placeAt(map.getCenter()));
  });
  map.on("locationerror", () => ((trouble = "no_location"), showHeading()));
  map.on("locationfound", ({ latlng }) => choosePlace(placeAt(latlng, "", []), { zoom: zoomForPlaces() }));
}

function showPanels() {
  showWords();
  showHeading();
  showChoices();
  showLegend();
  if (shown) showFacts(tilesLeftOut);
  runHooks("show");
  showPlace();
}

/** What the state asks for, ready to be shown. */
async function load() {
  const { layer } = state;
  const found = await archive.find(state);
  const key = `${found.entry.version} ${layer}`;
  return { ...(key === shown?.key ? shown : await archive.load(found.entry, layer)), ...found, key };
}

/** Apply the visitor's choices. If loading fails, the hour on screen stays, under its own time. */
async function change(choices) {
  Object.assign(state, choices);
  const request = (newestChange = {});
  document.body.setAttribute("aria-busy", true);
  // A part that will not load has most often been revised since the list was read.
  const again = () => request === newestChange && archive.refresh({ forget: true }).then(load);
  const [loaded, speaks] = await Promise.all([load().catch(again).catch(() => null), loadLanguage(state.language)]);
  if (request !== newestChange) return;
  trouble = loaded ? loaded.missing : "not_loaded";
  if (!speaks && choices.language) trouble = "not_loaded";
  if (!speaks) state.language = dictionaries.has(shown?.language) ? shown.language : "en";
  if (loaded) shown = loaded;
  else if (shown) state.layer = shown.layer;
  if (shown) Object.assign(state, shown.time);
  if (shown) shown.language = state.language;
  addressPending = false;
  // Marks are drawn first, since their size decides what a tap finds.
  const drawn = shown && draw();
  showPanels();
  writeAddress();
  await drawn;
  if (request === newestChange) document.body.setAttribute("aria-busy", false);
}

/** Learn of new and revised hours, and bring every age up to date. */
async function refresh() {
  await archive.refresh();
  await change({});
}

/** Before Leaflet, which may never come, say so in the visitor's language. */
async function greet() {
  const language = chosen(addressFields(), "language");
  if (!(await loadLanguage(language)) || map) return;
  document.documentElement.lang = state.language = language;
  fill("waiting", say("waiting"));
}

async function start({ map: made, surface, tiles }) {
  map = made;
  byId("waiting").remove();
  byId("side").before(map.getContainer());
  document.body.classList.add("started");
  surface.addTo(made);
  // OpenStreetMap answers a page on disk, which can send no referrer, with error tiles.
  tilesLeftOut = tiles && settings.tiles_need_referrer && location.protocol === "file:";
  const layers = [surfaceLayer(surface), instrumentLayer()];
  draw = () => Promise.all(layers.map((drawLayer) => drawLayer()));
  addControls();
  listenToPanel();
  listenToPlace();
  runHooks("start");
  readAddress();
  if (tiles && !tilesLeftOut) tiles.addTo(map);
  new ResizeObserver(fitMap).observe(map.getContainer());
  map.on("moveend", () => (writeAddress(), shown && draw()));
  addEventListener("hashchange", () => (readAddress(), change({})));
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  await refresh();
}

window.geocal = { receive, list, words, greet, start };
