// The slider and the play button.

const FRAME_MS = 700;
/** Identifies the playback that is running; null when paused. */
let playback = null;

function showTimeline() {
  byId("timeline").hidden = hours.length < 2;
  const slider = byId("slider");
  slider.max = hours.length - 1;
  slider.value = hours.indexOf(state.entry);
  slider.ariaValueText = hourText(state.entry.start);
  // Each hour's stretch of the track has the colour of the region's mean.
  const stretches = hours.map(({ mean }, n) => {
    const [from, to] = [n - 0.5, n + 0.5].map((edge) => (100 * edge) / (slider.max || 1));
    return `${mean === null ? "#ccc" : airScale().colour(mean)} ${from}% ${to}%`;
  });
  slider.style.setProperty("--track", `linear-gradient(90deg,${stretches})`);
  byId("first-hour").textContent = clock(hours[0].start, { ...DAY, ...TIME });
  byId("last-hour").textContent = clock(hours.at(-1).start, { ...DAY, ...TIME });
  byId("latest").disabled = state.entry === hours.at(-1);
  byId("play").classList.toggle("playing", Boolean(playback));
  label(byId("play"), playback ? "pause" : "play");
}

function listenToTimeline(change) {
  // At the newest hour the page follows new ones; at any other it stays put.
  const goTo = (n) => change({ entry: hours[n], pinned: n < hours.length - 1 });
  const stopAt = (n) => ((playback = null), goTo(n));
  byId("slider").oninput = ({ target }) => stopAt(target.valueAsNumber);
  byId("latest").onclick = () => (byId("slider").focus(), stopAt(hours.length - 1));
  byId("play").onclick = async () => {
    if (playback) return stopAt(hours.indexOf(state.entry));
    const run = (playback = {});
    while (run === playback) {
      const next = (hours.indexOf(state.entry) + 1) % hours.length;
      if (next === hours.length - 1) return stopAt(next);
      await Promise.all([goTo(next), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
    }
  };
}
