// Unpacks the styles, panels and script of an hour's page, which page.py deflates because every
// stored hour has a copy. Calls that come before the script is ready wait for it.

(async (packed, settings) => {
  const calls = [];
  window.geocal = new Proxy({}, { get: (_, name) => (...given) => calls.push([name, given]) });
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const [markup, script, words] = await new Response(stream).json();
  const run = (text) => document.head.append(Object.assign(document.createElement("script"), { text }));
  // All the calls are made by the time that the page has been read.
  if (document.readyState === "loading") await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  document.getElementById("waiting").insertAdjacentHTML("afterend", markup);
  run(`${script}(${JSON.stringify(settings)});${words}`);
  for (const [name, given] of calls) window.geocal[name](...given);
})
