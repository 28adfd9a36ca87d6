// The hours' data, loaded on demand. parts.py writes it.
//
// Every part carries its hour's version, in its address and in its content. So no cache can pass
// off an old revision, and parts of two revisions are never shown together.

const REFRESH_MS = 60e3;
const NO_VALUE = 0xffff;
const received = new Map();
const loading = new Map();
/** The hours on offer, oldest first. Those of the public map have a `path`. */
let hours = [];

function receive(name, version, content) {
  received.set(`${version}/${name}`, content);
}

function list(site) {
  if (site.format <= settings.format) hours = site.hours;
  // A newer geocal needs its own page. Waiting first avoids a loop if a cache holds the old one.
  else if (performance.now() > REFRESH_MS) location.reload();
}

const isPublicMap = () => "path" in hours[0];

function runScript(address) {
  if (!loading.has(address)) {
    const script = element("script", { src: address });
    const finished = new Promise((resolve) => (script.onload = script.onerror = resolve));
    loading.set(address, finished.then(() => (script.remove(), loading.delete(address))));
    document.head.append(script);
  }
  return loading.get(address);
}

async function part(entry, name) {
  const key = `${entry.version}/${name}`;
  if (!received.has(key)) await runScript(`${entry.path}map/${name}.js?v=${entry.version}`);
  if (!received.has(key)) throw new Error(`${entry.stamp} has no part ${key}`);
  return received.get(key);
}

/** Reread the list. An hour from an old link, named by `stamp`, joins it if it still exists. */
async function refreshHours(stamp) {
  const fresh = `?t=${Date.now()}`;
  await runScript(`hours.js${fresh}`);
  const current = new Set(hours.map((entry) => entry.version));
  for (const key of received.keys()) if (!current.has(key.split("/")[0])) received.delete(key);
  if (!/^\d{8}T\d{4}Z$/.test(stamp) || hours.some((entry) => entry.stamp === stamp)) return;
  const path = `hours/${stamp}/`;
  await runScript(`${path}map/hour.js${fresh}`);
  for (const [key, { start }] of received) {
    if (start?.replace(/[-:]|00(?=Z)/g, "") !== stamp) continue;
    hours.push({ stamp, start, path, version: key.split("/")[0], mean: null });
    hours.sort((one, other) => one.start.localeCompare(other.start));
  }
}

/** One block of a layer, in tenths, row by row. */
async function blockOf(entry, layer, block) {
  const text = atob(await part(entry, `${layer}-${block}`));
  const packed = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) packed[n] = text.charCodeAt(n);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const cells = new Uint16Array(planes.length / 2);
  for (let n = 0, sum = 0; n < cells.length; n++) {
    cells[n] = sum = (sum + planes[n] + 256 * planes[cells.length + n]) & 0xffff;
  }
  return cells;
}

const blockWidth = (columns, across) => Math.min(settings.block, columns - across * settings.block);

/** A whole layer, in tenths, row by row. */
async function cellsOf(entry, layer) {
  if (layer === "uncertainty") {
    const [low, high] = await Promise.all([cellsOf(entry, "low"), cellsOf(entry, "high")]);
    return high.map((top, n) => (top === NO_VALUE ? top : top - low[n]));
  }
  const { grid, blocks } = await part(entry, "hour");
  const [rows, columns] = grid.shape;
  const cells = new Uint16Array(rows * columns).fill(NO_VALUE);
  const copy = async (block) => {
    const [down, across] = block.split("-").map(Number);
    const values = await blockOf(entry, layer, block);
    const width = blockWidth(columns, across);
    for (let row = 0; row * width < values.length; row++) {
      const to = (down * settings.block + row) * columns + across * settings.block;
      cells.set(values.subarray(row * width, (row + 1) * width), to);
    }
  };
  await Promise.all(blocks.map(copy));
  return cells;
}

/** The value of the raster cell at a place, or null where there is none. */
async function valueAt(entry, layer, place) {
  const { grid, blocks } = await part(entry, "hour");
  if (!L.latLngBounds(grid.bounds).contains(place)) return null;
  const cell = cellFinder(grid)(onUnitMap(place)).map(Math.floor);
  if (cell.some((index, axis) => index < 0 || index >= grid.shape[axis])) return null;
  const [down, across] = cell.map((index) => Math.floor(index / settings.block));
  if (!blocks.includes(`${down}-${across}`)) return null;
  const values = await blockOf(entry, layer, `${down}-${across}`);
  const [row, column] = cell.map((index) => index % settings.block);
  const tenths = values[row * blockWidth(grid.shape[1], across) + column];
  return tenths === NO_VALUE ? null : tenths / 10;
}
