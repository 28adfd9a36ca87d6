// The surface. The page opens with the image that Python warped; from then on the same overlay
// is redrawn from the cells for the part in view, so that it is sharp at every zoom.

/** Pixels between the points at which the projection is worked out. */
const LATTICE = 8;

/** A place on a Mercator map of the world that is one unit wide. */
const onUnitMap = (place) => L.CRS.EPSG3857.latLngToPoint(L.latLng(place), -8);

function chebyshev(coefficients, x) {
  let [later, latest] = [0, 0];
  for (let n = coefficients.length - 1; n > 0; n--) {
    [later, latest] = [coefficients[n] + 2 * x * later - latest, later];
  }
  return coefficients[0] + x * later - latest;
}

/** A function from a point on the unit map to its fractional [row, column]. See frame.py. */
function cellFinder({ bounds, series }) {
  const [southWest, northEast] = bounds.map(onUnitMap);
  const scaled = (value, from, to) => (2 * (value - from)) / (to - from) - 1;
  const alongMeridian = new Map();
  return ({ x, y }) => {
    if (!alongMeridian.has(x)) {
      const across = scaled(x, southWest.x, northEast.x);
      alongMeridian.set(x, series.map((axis) => axis.map((terms) => chebyshev(terms, across))));
    }
    const down = scaled(y, northEast.y, southWest.y);
    return alongMeridian.get(x).map((terms) => chebyshev(terms, down));
  };
}

/** The pixels in view and a margin for panning, cut to `limits`. Null if none is left. */
function viewport(map, limits) {
  const view = map.getPixelBounds().pad(0.2);
  const most = limits ? L.bounds(limits.map((corner) => map.project(corner))) : view;
  const min = L.point(Math.max(view.min.x, most.min.x), Math.max(view.min.y, most.min.y)).floor();
  const max = L.point(Math.min(view.max.x, most.max.x), Math.min(view.max.y, most.max.y)).ceil();
  if (max.x <= min.x || max.y <= min.y) return null;
  return {
    origin: min,
    size: max.subtract(min),
    worldWidth: map.options.crs.scale(map.getZoom()),
    bounds: L.latLngBounds(map.unproject(min), map.unproject(max)),
  };
}

/** Tenths between the four nearest cell centres; the cell's own where one of those is empty. */
function smoothed(cells, rows, columns, row, column) {
  if (!(row >= 0 && row < rows && column >= 0 && column < columns)) return NO_VALUE;
  const own = cells[(row | 0) * columns + (column | 0)];
  if (own === NO_VALUE) return own;
  const top = Math.floor(row - 0.5);
  const left = Math.floor(column - 0.5);
  let sum = 0;
  for (let r = top; r <= top + 1; r++) {
    for (let c = left; c <= left + 1; c++) {
      const value = c >= 0 && c < columns ? (cells[r * columns + c] ?? own) : own;
      const weight = (1 - Math.abs(row - 0.5 - r)) * (1 - Math.abs(column - 0.5 - c));
      sum += weight * (value === NO_VALUE ? own : value);
    }
  }
  return Math.round(sum);
}

function warp(cells, grid, scale, { origin, size, worldWidth }) {
  const image = new ImageData(size.x, size.y);
  const pixels = new Uint32Array(image.data.buffer);
  const find = cellFinder(grid);
  const [rows, columns] = grid.shape;
  const latticeRow = (y) =>
    Array.from({ length: Math.ceil(size.x / LATTICE) + 1 }, (_, n) =>
      find(origin.add([n * LATTICE + 0.5, y + 0.5]).divideBy(worldWidth)),
    );
  const mix = (from, to, share) => from + (to - from) * share;
  let [above, below] = [null, latticeRow(0)];
  for (let y = 0; y < size.y; y++) {
    if (y % LATTICE === 0) [above, below] = [below, latticeRow(y + LATTICE)];
    const [rowAt, columnAt] = [0, 1].map((axis) =>
      above.map((cell, n) => mix(cell[axis], below[n][axis], (y % LATTICE) / LATTICE)),
    );
    for (let x = 0; x < size.x; x++) {
      const n = Math.floor(x / LATTICE);
      const row = mix(rowAt[n], rowAt[n + 1], x / LATTICE - n);
      const column = mix(columnAt[n], columnAt[n + 1], x / LATTICE - n);
      const tenths = smoothed(cells, rows, columns, row, column);
      if (tenths !== NO_VALUE) pixels[y * size.x + x] = scale.pixels[scale.shadeOfTenth[tenths]];
    }
  }
  return image;
}

/** Erase what lies outside the region, where square cells would blur the coast. */
function trimToOutline(context, { origin, worldWidth }) {
  const outline = new Path2D();
  for (const ring of settings.outline) {
    ring.forEach((place, n) => {
      const { x, y } = onUnitMap(place).multiplyBy(worldWidth).subtract(origin);
      outline[n ? "lineTo" : "moveTo"](x, y);
    });
  }
  context.globalCompositeOperation = "destination-in";
  context.fill(outline, "evenodd");
}

/** Set up the land, the outline and the overlay. Returns the function that draws a layer. */
function surfaceLayer(map, overlay) {
  map.createPane("land").style.zIndex = 100;
  map.createPane("lines").style.zIndex = 410;
  for (const [pane, style] of [
    ["land", { stroke: false, fillColor: "#fff", fillOpacity: 1 }],
    ["lines", { fill: false, color: "#52626e", weight: 0.8 }],
  ]) {
    const renderer = L.svg({ pane, padding: 0.5 });
    L.polygon(settings.outline, { renderer, interactive: false, ...style }).addTo(map);
  }

  let newest = null;
  return async (cells, grid, scale) => {
    const view = cells && viewport(map, grid.bounds);
    const picture = (newest = new Image());
    if (view) {
      const canvas = element("canvas", { width: view.size.x, height: view.size.y });
      const context = canvas.getContext("2d", { willReadFrequently: true });
      context.putImageData(warp(cells, grid, scale, view), 0, 0);
      trimToOutline(context, view);
      // Loaded first, so that the picture and its bounds change in the same frame.
      await new Promise((resolve) => Object.assign(picture, { onload: resolve, src: canvas.toDataURL() }));
    }
    if (picture !== newest) return;
    if (view) overlay.setUrl(picture.src).setBounds(view.bounds);
    overlay.setOpacity(view ? 1 : 0);
  };
}
