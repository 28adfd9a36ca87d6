// What every part of the page uses. Text only ever enters the page as text.

const HOUR_MS = 3600e3;

/** What the visitor has chosen, which the address keeps. With no `hour` or `day`, the newest. */
const state = { hour: null, day: null, layer: null, show: null, palette: null, language: "en", place: null };
/** What is on screen. It trails the state while an hour loads, and is null before the first. */
let shown = null;
/** Folium's map, once Leaflet has loaded. */
let map = null;

// The parts that only the public map has join in here.
const hooks = { start: [], address: [], show: [], place: [] };
const runHooks = (name, ...given) => hooks[name].map((hook) => hook(...given));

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

/** Replace an element's content if it differs: a rewrite would drop focus, and be announced. */
function fill(id, ...children) {
  const [node, draft] = [byId(id), element("div", {}, ...children)];
  if (node.innerHTML === draft.innerHTML) return;
  const focused = node.contains(document.activeElement) && document.activeElement;
  node.replaceChildren(...draft.childNodes);
  if (focused) (byId(focused.id) ?? node.closest("[tabindex]"))?.focus({ preventScroll: true });
}

/** Read or, given a value, write what this device remembers. Browsers may forbid both. */
function remembered(name, value) {
  const key = `geocal ${name} ${location.pathname.replace(/index\.html$/, "")}`;
  try {
    if (value === null) localStorage.removeItem(key);
    else if (value) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

const addressFields = () => new URLSearchParams(location.hash.slice(1));
