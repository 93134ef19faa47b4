export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: value < 1000 ? 3 : 2 });
export const counted = (count, one, many) => `${number(count)} ${count === 1 ? one : many}`;
export const percent = (share) => `${number(share * 100)}%`;
export const moment = (milliseconds) =>
  new Date(milliseconds).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export function dollars(amount) {
  if (amount == null) return "unknown";
  const size = Math.abs(amount);
  const digits = size === 0 || size >= 1 ? 2 : size >= 0.0001 ? 4 : 6;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: digits });
}

export function duration(seconds) {
  if (seconds < 120) return `${number(seconds)} s`;
  if (seconds > 172800) return `${number(seconds / 86400)} days`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}
