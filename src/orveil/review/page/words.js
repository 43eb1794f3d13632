// Times and counts, as the reviewer reads them.

export function clock(seconds, digits = 2) {
  const size = Number(Math.abs(seconds).toFixed(digits));
  const [hours, minutes] = [Math.floor(size / 3600), Math.floor(size / 60) % 60];
  const rest = (size % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const front = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${seconds < 0 && size ? "−" : ""}${front}:${rest}`;
}

export function duration({ start, end }) {
  if (end - start < 0.005) return "one frame";
  return end - start < 60 ? `${(end - start).toFixed(end - start < 1 ? 2 : 1)} s` : clock(end - start, 0);
}

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
