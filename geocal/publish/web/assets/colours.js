// Concentrations as colours and categories. scales.py defines them.

const asPixels = (colours) => new Uint32Array(Uint8Array.from(colours.flatMap((rgb) => [...rgb, 255])).buffer);

/** A scale from Python, with look-ups by concentration. */
function colourScale({ name, index_hours, categories, starts, palette: hex }) {
  const palette = hex.match(/.{6}/g).map((rgb) => rgb.match(/../g).map((byte) => parseInt(byte, 16)));
  const shadesEach = starts.length / categories.length;
  const shadeOfTenth = new Uint8Array(0x10000);
  starts.forEach((start, shade) => shadeOfTenth.fill(shade, start));
  const shade = (value) => shadeOfTenth[Math.min(Math.max(Math.round(value * 10), 0), 0xffff)];
  const css = palette.map((rgb) => `rgb(${rgb})`);
  const dark = palette.map(([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue < 95);
  const bands = categories.map(([name, colour], n) => ({
    name,
    colour,
    level: n + 1,
    low: starts[n * shadesEach] / 10,
    high: (starts[(n + 1) * shadesEach] - 1) / 10,
    shades: css.slice(n * shadesEach, (n + 1) * shadesEach),
  }));
  return {
    name,
    indexHours: index_hours,
    bands,
    shadeOfTenth,
    dark,
    pixels: asPixels(palette),
    stripes: asPixels(palette.map((rgb, n) => rgb.map((part) => (dark[n] ? 128 + part / 2 : part * 0.6)))),
    colour: (value) => css[shade(value)],
    isDark: (value) => dark[shade(value)],
    band: (value) => bands[Math.floor(shade(value) / shadesEach)],
  };
}

const scales = {};
const scaleNamed = (key) => (scales[key] ??= colourScale(settings.scales[key]));
const airScale = () => scaleNamed(state.palette);
const layerScale = (layer) => (layer === "uncertainty" ? scaleNamed(layer) : airScale());

const swatch = (value) => element("i", { class: "swatch", style: `background:${airScale().band(value).colour}` });
const category = (value) => scaleWord(airScale().band(value).name);
const chip = (value) => element("span", { class: "chip" }, swatch(value), element("span", { class: "category" }, category(value)));
