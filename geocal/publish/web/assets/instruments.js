// Stations and sensors, on one canvas: tens of thousands of markers would stall a phone.

/** The rows of an hour's instruments as objects, in the order in which they are drawn. */
async function instrumentsOf(entry) {
  const tables = await part(entry, "instruments");
  const middle = L.latLngBounds((await part(entry, "hour")).grid.bounds).getCenter().lng;
  return ["sensors", "stations"].flatMap((kind) =>
    tables[kind].data.map((row) => {
      const instrument = { kind };
      tables[kind].columns.forEach((column, n) => (instrument[column] = row[n]));
      const lon = instrument.lon + 360 * Math.round((middle - instrument.lon) / 360);
      instrument.point = onUnitMap([instrument.lat, lon]);
      instrument.group = instrument.flag === "ok" ? kind : "rejected";
      return instrument;
    }),
  );
}

const INK = "#1d2b36";

function drawInstrument(context, instrument, x, y, radius) {
  const { group, kind, value } = instrument;
  const size = kind === "stations" ? 1.7 + radius : radius;
  const shown = state.layer === "raw" && kind === "sensors" ? instrument.raw : value;
  context.beginPath();
  if (group === "rejected") {
    const arm = Math.max(size, 3);
    for (const side of [-arm, arm]) {
      context.moveTo(x - arm, y - side);
      context.lineTo(x + arm, y + side);
    }
    for (const [strokeStyle, lineWidth] of [["#fff", 3.5], [INK, 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
    return;
  }
  if (kind === "stations") context.rect(x - size, y - size, 2 * size, 2 * size);
  else context.arc(x, y, size, 0, 2 * Math.PI);
  // From afar a sensor is a speck that shows where the network is, and hides nothing.
  const speck = size < 2;
  // A mark is mostly the colour of the air around it, so dark ones need a light edge.
  const ink = shown !== null && airScale().isDark(shown) ? "#ffffff" : INK;
  context.fillStyle = speck ? `${ink}48` : shown === null ? "#ccc" : airScale().colour(shown);
  context.fill();
  if (speck) return;
  const [strokeStyle, lineWidth] = kind === "stations" ? [ink, size / 3.5] : [`${ink}90`, 0.7];
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

/** Returns the function that draws instruments. */
function instrumentLayer(map) {
  const canvas = element("canvas", { id: "instruments" });
  map.createPane("instruments").style.zIndex = 420;
  const overlay = L.svgOverlay(canvas, map.getBounds(), { pane: "instruments" }).addTo(map);
  return (instruments) => {
    const view = viewport(map);
    if (!view) return;
    const { origin, size, worldWidth } = view;
    const density = Math.min(devicePixelRatio, 2);
    [canvas.width, canvas.height] = [size.x * density, size.y * density];
    const context = canvas.getContext("2d");
    context.scale(density, density);
    const inView = [];
    for (const instrument of instruments) {
      const x = instrument.point.x * worldWidth - origin.x;
      const y = instrument.point.y * worldWidth - origin.y;
      const seen = x > 0 && y > 0 && x < size.x && y < size.y;
      if (seen && state.show.has(instrument.group)) inView.push([instrument, x, y]);
    }
    // Marks grow with the zoom, and where there are few of them.
    const room = Math.sqrt((size.x * size.y) / (inView.length + 1)) / 16;
    const radius = Math.min(Math.max(map.getZoom() - 7.5, room * 0.6, 0.7), 5.5);
    for (const [instrument, x, y] of inView) drawInstrument(context, instrument, x, y, radius);
    overlay.setBounds(view.bounds);
  };
}

/** The visible instrument nearest to a tap, with any others that its mark hides. */
function instrumentsAt(map, instruments, place) {
  const tap = onUnitMap(place);
  const worldWidth = map.options.crs.scale(map.getZoom());
  const reach = L.Browser.mobile ? 14 : 9;
  const near = instruments
    .filter((instrument) => state.show.has(instrument.group))
    .map((instrument) => ({ instrument, pixels: instrument.point.distanceTo(tap) * worldWidth }))
    .filter(({ pixels }) => pixels <= reach);
  // A station's mark is larger, and lies on top.
  const rank = ({ instrument, pixels }) => pixels - (instrument.kind === "stations" ? 4 : 0);
  const found = near.sort((one, other) => rank(one) - rank(other)).map(({ instrument }) => instrument);
  const hidden = (other) => other.point.distanceTo(found[0].point) * worldWidth < Math.min(worldWidth * 1e-6, 3);
  return found.filter(hidden).slice(0, 12);
}
