// The heading, the legend, and the panel of layers, facts and downloads.

function showWords() {
  document.documentElement.lang = state.language;
  for (const node of document.querySelectorAll("[data-word]")) node.textContent = say(node.dataset.word);
  for (const node of document.querySelectorAll("[data-label]")) label(node, node.dataset.label);
  const title = say(settings.name ? "title" : "title_unnamed");
  document.title = byId("title").textContent = title;
  byId("language").lang = nextLanguage();
  byId("language").textContent = settings.words.language[nextLanguage()];
}

function label(node, key) {
  node.title = node.ariaLabel = say(key);
}

const nextLanguage = () => languages[(languages.indexOf(state.language) + 1) % languages.length];

/** The hour, its age, and every reason not to take the map as the air right now. */
function showHeading({ entry, hour }, trouble) {
  const endOf = ({ start }) => Date.parse(start) + HOUR_MS;
  Object.assign(byId("hour"), { dateTime: entry.start, textContent: hourText(entry.start) });
  byId("age").textContent = endOf(entry) > Date.now() ? say("in_progress") : ago(endOf(entry));
  const newestEnd = endOf(hours.at(-1));
  const stale = Date.now() - newestEnd > settings.stale_after_hours * HOUR_MS;
  const notices = [
    trouble && ["trouble", say(trouble)],
    settings.simulated && ["simulated", say("simulated")],
    stale && ["stale", say(isPublicMap() ? "stale" : "past", { age: ago(newestEnd) })],
    hour?.provisional && ["provisional", say("provisional")],
  ].filter(Boolean);
  // Screen readers announce every rewrite of a status, even to the same words.
  if (byId("notices").textContent === notices.map(([, text]) => text).join("")) return;
  byId("notices").replaceChildren(...notices.map(([kind, text]) => element("p", { class: kind }, text)));
}

function showLegend() {
  const { bands, name, indexHours } = layerScale(state.layer);
  const uncertainty = state.layer === "uncertainty";
  byId("legend-title").textContent = say(`legend_${state.layer}`);
  const rows = bands.map(({ name, colour, low, high, shades }) =>
    element(
      "li",
      {},
      element("i", { style: `background:${colour} linear-gradient(90deg,${shades})` }),
      element("span", { class: "limits" }, Number.isNaN(high) ? `${low}+` : `${low}–${high}`),
      element("span", { class: "band" }, scaleWord(name)),
    ),
  );
  byId("legend").replaceChildren(...rows);
  const note = indexHours > 1 ? "not_the_index" : indexHours ? "hourly_index" : "own_scale";
  const blanks = { scale: scaleWord(name), hours: indexHours };
  byId("legend-note").textContent = say(uncertainty ? "uncertainty_note" : note, blanks);
}

function showChoices() {
  for (const input of document.getElementsByName("layer")) input.checked = input.value === state.layer;
  for (const input of document.getElementsByName("show")) input.checked = state.show.has(input.value);
  byId("colour-vision").checked = state.palette === "colour_vision";
}

function showFacts({ entry, hour, layer }, tilesLeftOut) {
  const { rmse, used, checked } = hour;
  const errors = Object.fromEntries(Object.entries(rmse).map(([key, value]) => [key, optionalAmount(value)]));
  const accuracy = !checked ? "unchecked" : hour.provisional ? "accuracy_provisional" : "accuracy";
  // A layer that is there to compare must not borrow the map's accuracy.
  const own = { raw: errors.raw_sensors, stations_only: errors.stations_only }[layer];
  const blanks = { count: whole(checked), error: errors.map, own };
  byId("accuracy").textContent = say(own && accuracy === "accuracy" ? "accuracy_compared" : accuracy, blanks);
  for (const [group, count] of Object.entries({ ...used, rejected: hour.rejected })) {
    byId(`count-${group}`).textContent = whole(count);
  }
  const size = hour.resolution_m >= 1000 ? `${hour.resolution_m / 1000} km` : `${hour.resolution_m} m`;
  const sentences = [
    say(`model_${hour.model}`),
    say("how_to_read", { size }),
    Object.values(errors).every(Boolean) && say("comparison", errors),
    hour.withheld && say("withheld", { count: whole(hour.withheld) }),
    tilesLeftOut && say("no_tiles"),
  ];
  const credits = hour.sources.map(({ attribution, url }) =>
    /^https?:\/\//.test(url) ? element("a", { href: url, rel: "noopener" }, attribution) : attribution,
  );
  byId("about").replaceChildren(
    ...sentences.filter(Boolean).map((sentence) => element("p", {}, sentence)),
    ...credits.map((credit) => element("p", { class: "source" }, say("data"), credit)),
    element("p", {}, say("made_with")),
  );

  const files = Object.entries(hour.files).filter(([kind]) => isPublicMap() || kind !== "map");
  // In latest/ the same files have other names.
  const folder = entry.path ?? (/\/latest\/[^/]*$/.test(location.pathname) ? `../hours/${entry.stamp}/` : "");
  const link = ([kind, file]) => {
    const href = `${folder}${file}?v=${entry.version}`;
    return element("li", {}, element("a", { href }, say(`file_${kind}`)));
  };
  byId("downloads").replaceChildren(...files.map(link));
  byId("download-section").hidden = !files.length;
}

/** Wire the panel's controls. `change` takes the part of the state that the visitor changed. */
function listenToPanel(change) {
  byId("language").onclick = () => change({ language: nextLanguage() });
  byId("more").onchange = () => {
    const ticked = (name) => [...document.getElementsByName(name)].filter((input) => input.checked);
    change({
      layer: ticked("layer")[0].value,
      show: new Set(ticked("show").map((input) => input.value)),
      palette: byId("colour-vision").checked ? "colour_vision" : "standard",
    });
  };
  // On a phone the panel is a sheet over the map.
  const setSheet = (open) => {
    byId("more").classList.toggle("open", open);
    byId("open-more").ariaExpanded = open;
    byId(open ? "close-more" : "open-more").focus();
  };
  byId("open-more").onclick = () => setSheet(!byId("more").classList.contains("open"));
  byId("close-more").onclick = () => setSheet(false);
  byId("more").addEventListener("keydown", ({ key }) => key === "Escape" && setSheet(false));
}
