// Words, numbers and times in the visitor's language. Text only ever enters the page as text.

const HOUR_MS = 3600e3;
const languages = Object.keys(settings.words.language);

/** What the visitor has chosen. The address keeps it, and keeps the hour if that is `pinned`. */
const state = { entry: null, pinned: false, layer: null, show: null, palette: null, language: null };

function preferredLanguage() {
  if (settings.language !== "auto") return settings.language;
  const base = (tag) => tag.split("-")[0];
  const offered = navigator.languages.map((tag) => languages.find((own) => base(own) === base(tag)));
  return offered.find(Boolean) ?? "en";
}

/** A phrase from words.json, with its {blanks} filled. A key that is not there stands for itself. */
function say(key, blanks = {}) {
  if (!Object.hasOwn(settings.words, key)) return key;
  const phrase = settings.words[key][state.language];
  return phrase.replace(/\{(\w+)\}/g, (_, name) => blanks[name] ?? settings[name]);
}

/** The names of built-in scales and categories are translated; a user's own are left alone. */
const scaleWord = (name) => (settings.scales.standard.index_hours ? say(name) : name);

const whole = (number) => number.toLocaleString(state.language);
const amount = (value) => `${value.toFixed(1)}\u00a0${settings.unit}`;

function clock(time, fields) {
  // The visitor's own variety of a language decides the order of day and month.
  const locale = navigator.languages.find((tag) => tag.startsWith(`${state.language}-`));
  return new Date(time).toLocaleString(locale ?? state.language, {
    timeZone: settings.timezone ?? undefined,
    hourCycle: "h23",
    ...fields,
  });
}

const TIME = { hour: "2-digit", minute: "2-digit" };
const DAY = { month: "short", day: "numeric" };

/** An hour in full, such as "May 24, 2020, 08:00–09:00 GMT+8". */
function hourText(start) {
  const end = Date.parse(start) + HOUR_MS;
  const zoneOf = (time) => clock(time, { timeZoneName: "shortOffset" }).match(/(GMT|UTC)[-+−\d:]*/)?.[0];
  const zone = zoneOf(end) ?? "";
  // When the clocks change during the hour, each end needs its own zone.
  const from = clock(start, TIME) + (zoneOf(start) === zoneOf(end) ? "" : ` ${zoneOf(start)}`);
  const day = clock(start, { year: "numeric", ...DAY });
  return say("hour_span", { day, from, to: clock(end, TIME), zone });
}

function ago(time) {
  const minutes = Math.max(1, (Date.now() - time) / 60e3);
  const units = [["year", 525960], ["month", 43830], ["day", 1440], ["hour", 60]];
  const [unit, length] = units.find(([, length]) => minutes >= 2 * length) ?? ["minute", 1];
  return new Intl.RelativeTimeFormat(state.language).format(-Math.floor(minutes / length), unit);
}

const byId = (id) => document.getElementById(id);

/** An HTML element, or an SVG one for a tag such as "svg:path". Falsy children are left out. */
function element(tag, attributes, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

/** A scale from Python, with look-ups by concentration. */
function colourScale({ name, index_hours, categories, starts, palette }) {
  const shadesEach = starts.length / categories.length;
  const shadeOfTenth = new Uint8Array(0x10000);
  starts.forEach((start, shade) => shadeOfTenth.fill(shade, start));
  const shade = (value) => shadeOfTenth[Math.min(Math.max(Math.round(value * 10), 0), 0xffff)];
  const css = palette.map((rgb) => `rgb(${rgb})`);
  const dark = palette.map(([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue < 95);
  const bands = categories.map((category, n) => ({
    ...category,
    low: starts[n * shadesEach] / 10,
    high: (starts[(n + 1) * shadesEach] - 1) / 10,
    shades: css.slice(n * shadesEach, (n + 1) * shadesEach),
  }));
  return {
    name,
    indexHours: index_hours,
    bands,
    shadeOfTenth,
    pixels: new Uint32Array(Uint8Array.from(palette.flatMap((rgb) => [...rgb, 255])).buffer),
    colour: (value) => css[shade(value)],
    isDark: (value) => dark[shade(value)],
    band: (value) => bands[Math.floor(shade(value) / shadesEach)],
  };
}

const scales = Object.fromEntries(
  Object.entries(settings.scales).map(([key, scale]) => [key, colourScale(scale)]),
);
const airScale = () => scales[state.palette];
const layerScale = (layer) => (layer === "uncertainty" ? scales.uncertainty : airScale());
