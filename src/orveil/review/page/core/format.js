// Formats times and counts for display.

export function formatTime(seconds, digits = 2) {
  const magnitude = Number(Math.abs(seconds).toFixed(digits));
  const [hours, minutes] = [Math.floor(magnitude / 3600), Math.floor(magnitude / 60) % 60];
  const rest = (magnitude % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const front = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${seconds < 0 && magnitude ? "−" : ""}${front}:${rest}`;
}

/** @param {Span} span */
export function formatDuration({ start, end }) {
  if (end - start < 0.005) return "one frame";
  return end - start < 60 ? `${(end - start).toFixed(end - start < 1 ? 2 : 1)} s` : formatTime(end - start, 0);
}

export const formatNumber = (n) => n.toLocaleString("en");
export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? "" : "s"}`;
export const formatList = (words) => new Intl.ListFormat("en-GB").format(words);
export const formatPercent = (share) => `${Number((share * 100).toPrecision(6))}%`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A length of time, no more exactly than an estimate deserves. */
export function formatRoughly(seconds) {
  if (seconds < 59.5) return `${Math.max(Math.round(seconds), 1)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes >= 600 || minutes % 60 === 0) return `${formatNumber(Math.round(minutes / 60))} h`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
