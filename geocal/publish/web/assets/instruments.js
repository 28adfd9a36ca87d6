// Stations and sensors, on one canvas: tens of thousands of markers would stall a phone.

/** From the bottom up. */
const GROUPS = ["sensors", "stations", "rejected"];
/** Below this radius a sensor is a speck that shows where the network is, and hides nothing. */
const SPECK = 2;
/** The radius of a sensor's mark, as last drawn. */
let markRadius = SPECK;

/** A position in the copy of the world that the region is drawn in. */
const nearRegion = (lat, lon) => L.latLng(lat, lon + 360 * Math.round((settings.outline[0][0][1] - lon) / 360));

/** The rows of an hour's instruments as objects, in the order in which they are drawn. */
async function instrumentsOf(entry) {
  const tables = await part(entry, "instruments");
  const rows = ["sensors", "stations"].flatMap((kind) =>
    tables[kind].data.map((row) => {
      const instrument = { kind };
      tables[kind].columns.forEach((column, n) => (instrument[column] = row[n]));
      instrument.at = nearRegion(instrument.lat, instrument.lon);
      instrument.point = onUnitMap(instrument.at);
      instrument.group = instrument.flag === "ok" ? kind : "rejected";
      return instrument;
    }),
  );
  return rows.sort((one, other) => GROUPS.indexOf(one.group) - GROUPS.indexOf(other.group));
}

const INK = "#1d2b36";

const markSize = ({ kind, group }) => Math.max(markRadius + (kind === "stations" ? 1.7 : 0), group === "rejected" ? 3 : 0);

function drawInstrument(context, instrument, x, y) {
  const { group, kind, value } = instrument;
  const size = markSize(instrument);
  const reading = shown.layer === "raw" && kind === "sensors" ? instrument.raw : value;
  context.beginPath();
  if (group === "rejected") {
    for (const side of [-size, size]) {
      context.moveTo(x - size, y - side);
      context.lineTo(x + size, y + side);
    }
    for (const [strokeStyle, lineWidth] of [["#fff", 3.5], [INK, 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
    return;
  }
  if (kind === "stations") context.rect(x - size, y - size, 2 * size, 2 * size);
  else context.arc(x, y, size, 0, 2 * Math.PI);
  const speck = size < SPECK;
  // A mark is mostly the colour of the air around it, so dark ones need a light edge.
  const ink = reading !== null && airScale().isDark(reading) ? "#ffffff" : INK;
  context.fillStyle = speck ? `${ink}48` : reading === null ? "#ccc" : airScale().colour(reading);
  context.fill();
  if (speck) return;
  const [strokeStyle, lineWidth] = kind === "stations" ? [ink, size / 3.5] : [`${ink}90`, 0.7];
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

/** Returns the function that draws instruments. */
function instrumentLayer() {
  const canvas = element("canvas", { id: "instruments" });
  map.createPane("instruments").style.zIndex = 420;
  const overlay = L.svgOverlay(canvas, map.getBounds(), { pane: "instruments" }).addTo(map);
  return () => {
    const view = viewport();
    if (!view) return;
    const { origin, size, worldWidth } = view;
    const density = Math.min(devicePixelRatio, 2);
    [canvas.width, canvas.height] = [size.x * density, size.y * density];
    const context = canvas.getContext("2d");
    context.scale(density, density);
    const inView = [];
    for (const instrument of shown.instruments) {
      const x = instrument.point.x * worldWidth - origin.x;
      const y = instrument.point.y * worldWidth - origin.y;
      const seen = x > 0 && y > 0 && x < size.x && y < size.y;
      if (seen && state.show.has(instrument.group)) inView.push([instrument, x, y]);
    }
    // Marks grow with the zoom, and where there are few of them.
    const room = Math.sqrt((size.x * size.y) / (inView.length + 1)) / 16;
    markRadius = Math.min(Math.max(map.getZoom() - 7.5, room * 0.6, 0.7), 5.5);
    for (const [instrument, x, y] of inView) drawInstrument(context, instrument, x, y);
    overlay.setBounds(view.bounds);
  };
}

/** The instrument whose mark is under a tap, or else nearest to it, with any others that it hides. */
function instrumentsAt(place) {
  const tap = onUnitMap(place);
  const worldWidth = map.options.crs.scale(map.getZoom());
  const reach = L.Browser.mobile ? 14 : 9;
  const pixels = ({ point }) => point.distanceTo(tap) * worldWidth;
  const near = shown.instruments.filter((one) => state.show.has(one.group) && pixels(one) <= reach);
  // A mark that was hit wins over all that lie beneath it, however near their centres are.
  const rank = (one) => pixels(one) - (pixels(one) <= markSize(one) + 2 ? reach * GROUPS.indexOf(one.group) : 0);
  const [top] = near.sort((one, other) => rank(one) - rank(other)).filter((one) => markSize(one) >= SPECK);
  const hidden = (other) => other.point.distanceTo(top.point) * worldWidth < Math.min(worldWidth * 1e-6, 3);
  return top ? near.filter(hidden).slice(0, 12) : [];
}
