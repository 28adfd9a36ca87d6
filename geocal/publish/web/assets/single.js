// The archive of a page that holds one hour, and may or may not stand in its site.

const folder = location.pathname.match(/\/(hours\/\d{8}T\d{4}Z|latest|now)\/map(\.html)?$/)?.[1];

const archive = {
  /** The way to the top of the site; null without one. */
  root: folder ? `${folder.replace(/[^/]+/g, "..")}/` : null,
  follows: false,
  // In latest/ the same files have other names.
  folderOf: ({ stamp }) => (folder === "latest" ? `../hours/${stamp}/` : ""),
  refresh: async () => {},
  find: () => ({ entry: site.hours[0], time: { hour: null, day: null }, missing: null }),
  load: loadHour,
  showLinks() {
    const link = { hidden: !folder, href: `${archive.root}index.html${fragment()}`, textContent: say("current") };
    if (folder) Object.assign(byId("current"), link);
  },
};
