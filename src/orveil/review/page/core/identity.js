// Who is reviewing in this tab. It is kept in the tab's history entry, to survive a reload without using storage.

const kept = history.state ?? {};
// A duplicated tab inherits the entry, but must not share the doubts that the first one holds.
const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));

export const identity = {
  name: kept.name ?? "",
  session: (navigation?.type === "reload" && kept.session) || crypto.randomUUID(),
};

/** @param {string} name */
export function keepName(name) {
  identity.name = name;
  history.replaceState(identity, "");
}

keepName(identity.name);
