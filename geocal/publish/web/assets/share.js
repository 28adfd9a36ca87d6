// Links to what is on screen: to send, to embed in another page, and to the other pollutants.

const EMBED_HEIGHT = 480;
const pageAddress = () => location.href.split("#")[0];

async function copyLink() {
  try {
    await navigator.clipboard.writeText(byId("link").value);
    fill("copied", say("copied"));
  } catch {
    // Without the right to copy, the visitor is left one key press from it.
    byId("link").focus();
    byId("link").select();
  }
}

function share() {
  if (!shown) return;
  // The link names even the newest hour, which will not be the newest when it is opened.
  const link = pageAddress() + fragment({ hour: shown.entry.stamp });
  const src = pageAddress() + fragment({ hour: null, day: null, view: !state.place, embed: true });
  const frame = { src, title: document.title, width: "100%", height: EMBED_HEIGHT, style: "border:0", loading: "lazy" };
  byId("link").value = link;
  byId("embed").value = element("iframe", frame).outerHTML;
  byId("send").hidden = !navigator.share;
  fill("copied");
  byId("sharing").showModal();
  copyLink();
}

function showLinks() {
  const link = (name) => {
    const attributes = { id: `to-${name}`, href: `?pollutant=${name}${fragment()}`, "aria-current": name === pollutant };
    return element("a", attributes, settings.pollutants[name].pollutant);
  };
  fill("pollutants", ...pollutants.map(link));
  if (!state.embed) return;
  const href = pageAddress() + fragment({ embed: false, view: !state.place });
  const sources = shown.hour.sources.map(({ attribution }) => attribution).join("; ");
  fill("credits", element("a", { href, id: "full-map", target: "_blank" }, say("full_map")), sources && ` ${say("data")}${sources}`);
}

hooks.start.push(() => {
  byId("pollutants").hidden = pollutants.length < 2;
  byId("share").onclick = share;
  byId("copy").onclick = copyLink;
  // It is refused when the visitor closes the device's own list.
  byId("send").onclick = () => navigator.share({ title: document.title, url: byId("link").value }).catch(() => {});
  byId("close-sharing").onclick = () => byId("sharing").close();
  for (const id of ["link", "embed"]) byId(id).onclick = () => byId(id).select();
});
hooks.address.push((fields) => {
  state.embed = fields.has("embed");
  document.body.classList.toggle("embedded", state.embed);
  // The wheel belongs to the page around it.
  map.scrollWheelZoom[state.embed ? "disable" : "enable"]();
});
