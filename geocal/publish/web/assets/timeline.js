// The slider, the play button and the choice of day.

const FRAME_MS = 700;
/** Identifies the playback that is running; null when paused. */
let playback = null;

const sliderHours = () => shown?.hours ?? site.hours;
const sliderPosition = () => sliderHours().findIndex(({ stamp }) => stamp === shown?.entry.stamp);

function showTimeline() {
  const [hours, slider, day] = [sliderHours(), byId("slider"), byId("day")];
  const entry = shown?.entry ?? hours.at(-1);
  const [newest, oldest] = [site.hours.at(-1), { start: site.first ?? site.hours[0].start }];
  byId("timeline").hidden = startOf(oldest) >= startOf(newest);
  slider.max = hours.length - 1;
  slider.value = sliderPosition() < 0 ? slider.max : sliderPosition();
  slider.setAttribute("aria-valuetext", periodText(entry));
  slider.classList.toggle("whole-day", Boolean(entry.members));
  // Each hour's stretch of the track has the colour of the region's mean.
  const stretches = hours.map(({ mean }, n) => {
    const [from, to] = [n - 0.5, n + 0.5].map((edge) => (100 * edge) / (hours.length - 1 || 1));
    return `${mean === null ? "#ccc" : airScale().colour(mean)} ${from}% ${to}%`;
  });
  slider.style.setProperty("--track", `linear-gradient(90deg,${stretches})`);
  fill("first-hour", clock(hours[0].start, { ...DAY, ...TIME }));
  fill("last-hour", clock(hours.at(-1).start, { ...DAY, ...TIME }));
  // A date that is being typed is left alone.
  const dates = { min: dayOf(startOf(oldest)), max: dayOf(startOf(newest)), value: dayOf(startOf(entry)) };
  if (document.activeElement !== day || !day.value) Object.assign(day, dates);
  byId("day-mean").setAttribute("aria-pressed", Boolean(entry.members));
  byId("latest").disabled = !state.hour && !state.day;
  document.body.classList.toggle("playing", Boolean(playback));
  label(byId("play"), playback ? "pause" : "play");
}

/** At the newest hour the page follows new ones; at any other it stays put. */
function goTo(entry) {
  const follows = !state.day && entry.stamp === site.hours.at(-1).stamp;
  return change({ hour: follows ? null : entry.stamp });
}

const stopAt = (entry) => ((playback = null), goTo(entry));

async function play() {
  if (playback) return (playback = null), change({});
  const run = (playback = {});
  // It counts for itself, so that it passes an hour that will not load.
  for (let n = (sliderPosition() + 1) % sliderHours().length; run === playback; n++) {
    const hours = sliderHours();
    if (n >= hours.length - 1) return stopAt(hours.at(-1));
    await Promise.all([goTo(hours[n]), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
  }
}

function listenToTimeline() {
  const showDay = (day) => ((playback = null), change({ hour: null, day }));
  byId("slider").oninput = ({ target }) => stopAt(sliderHours()[target.valueAsNumber]);
  byId("play").onclick = play;
  byId("latest").onclick = () => (byId("slider").focus(), showDay(null));
  byId("day").onchange = ({ target }) => target.value && showDay(target.value);
  byId("day").onblur = showTimeline;
  byId("day-mean").onclick = () => (shown?.entry.members ? stopAt(shown.hours.at(-1)) : showDay(byId("day").value));
}

hooks.start.push(listenToTimeline);
hooks.show.push(showTimeline);
