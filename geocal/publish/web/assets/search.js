// Finding a place by name, and remembering one. Neither leaves the device.

const MOST_FOUND = 8;
/** Letters that Unicode does not split into a base and an accent, and Taiwan's two ways to write Tai. */
const PLAIN_LETTERS = { ł: "l", ø: "o", đ: "d", ß: "ss", æ: "ae", œ: "oe", ı: "i", 臺: "台" };

/** The site's places, the most important first. Null until they have loaded. places.py writes them. */
let gazetteer = null;
let [matches, active] = [[], 0];

const folded = (text) =>
  text
    .toLowerCase()
    .normalize("NFKD")
    .replace(/[\u0300-\u036f\u0027\u2019]/g, "")
    .replace(/./g, (letter) => PLAIN_LETTERS[letter] ?? letter)
    .replace(/[\s\p{P}]+/gu, " ")
    .trim();

const searchable = (at, names) => ({ at, names, keys: names.map(folded) });

window.geocal.places = (rows) => (gazetteer = rows.map(([lat, lon, ...names]) => searchable(nearRegion(lat, lon), names)));

/** Whole names first, then beginnings of names, then of words, then any part. */
function placesNamed(text) {
  const wanted = folded(text);
  const stations = (shown?.instruments ?? []).filter(({ kind, name }) => kind === "stations" && name);
  const all = [...(gazetteer ?? []), ...stations.map(({ at, name }) => ({ ...searchable(at, [`${name}`]), note: say("station") }))];
  const tests = [(key) => key === wanted, (key) => key.startsWith(wanted), (key) => key.includes(` ${wanted}`), (key) => key.includes(wanted)];
  const found = all.flatMap((place) => {
    const rank = tests.findIndex((test) => place.keys.some(test));
    if (rank < 0) return [];
    const name = place.names[place.keys.findIndex(tests[rank])];
    const isAlias = name !== place.names[0];
    // Among Latin names, a part of some other language's is a poor match.
    return { place, name, note: place.note ?? (isAlias && place.names[0]), rank: rank + (isAlias && rank && /^[a-z]/.test(wanted) ? 2.5 : 0) };
  });
  const best = found.sort((one, other) => one.rank - other.rank).slice(0, MOST_FOUND);
  // Namesakes are told apart by the nearest larger place.
  for (const match of best.filter((one) => best.some((other) => other !== one && other.name === one.name))) {
    const larger = all.slice(0, Math.ceil(all.indexOf(match.place) / 4)).filter(({ names }) => names[0] !== match.place.names[0]);
    const [nearest] = larger.sort((one, other) => one.at.distanceTo(match.place.at) - other.at.distanceTo(match.place.at));
    if (nearest && !match.place.note) match.note = say("near", { place: nearest.names[0] });
  }
  return best;
}

function showMatches(message = "") {
  const input = byId("search");
  const option = ({ name, note }, n) =>
    element("li", { id: `found-${n}`, role: "option", "aria-selected": n === active }, name, " ", note && element("small", {}, note));
  fill("found", ...matches.map(option));
  fill("not-found", message);
  byId("found").hidden = !matches.length;
  input.setAttribute("aria-expanded", matches.length > 0);
  if (matches.length) input.setAttribute("aria-activedescendant", `found-${active}`);
  else input.removeAttribute("aria-activedescendant");
}

const closeMatches = () => ((matches = []), showMatches());

async function search() {
  const input = byId("search");
  if (!gazetteer) {
    showMatches(input.value && say("loading"));
    await runSiteScript("places.js");
  }
  if (!folded(input.value) || document.activeElement !== input) return closeMatches();
  [matches, active] = [placesNamed(input.value), 0];
  showMatches(matches.length ? "" : say(gazetteer ? "no_such_place" : "not_loaded"));
}

function chooseMatch(match) {
  if (!match) return;
  byId("search").value = "";
  choosePlace(placeAt(match.place.at, match.name, []), { focus: true, zoom: zoomForPlaces() });
}

function listenToSearch() {
  const input = byId("search");
  input.oninput = input.onfocus = search;
  input.onblur = closeMatches;
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") closeMatches();
    if (!step || !matches.length || event.isComposing) return;
    event.preventDefault();
    active = (active + step + matches.length) % matches.length;
    showMatches();
    byId(`found-${active}`).scrollIntoView({ block: "nearest" });
  };
  byId("finder").onsubmit = async (event) => {
    event.preventDefault();
    if (!matches.length) await search();
    chooseMatch(matches[active]);
  };
  // The field keeps the focus, or the list would close before the click.
  byId("found").onmousedown = (event) => event.preventDefault();
  byId("found").onclick = ({ target }) => chooseMatch(matches[[...byId("found").children].indexOf(target.closest("li"))]);
}

const asRemembered = (place) => placeFields(place).filter(Boolean).join("&");

function showMyPlace() {
  const mine = remembered("place");
  byId("remember").setAttribute("aria-pressed", Boolean(state.place) && mine === asRemembered(state.place));
  byId("my_place").hidden = !mine;
}

function listenToMyPlace() {
  const goHome = () => {
    const place = placeIn(new URLSearchParams(remembered("place")));
    if (place) choosePlace(place, { zoom: zoomForPlaces() });
  };
  byId("views").append(mapButton("my_place", goHome));
  byId("remember").onclick = () => {
    const place = asRemembered(state.place);
    remembered("place", remembered("place") === place ? null : place);
    showMyPlace();
  };
}

hooks.start.push(listenToSearch, listenToMyPlace);
hooks.show.push(() => (byId("search").placeholder = say("find")));
hooks.place.push(showMyPlace);
// A link that says where to look wins over the remembered place.
hooks.address.push((fields) => {
  if (["map", "place", "embed"].some((key) => fields.has(key))) return;
  for (const [key, value] of new URLSearchParams(remembered("place") ?? "")) fields.set(key, value);
});
