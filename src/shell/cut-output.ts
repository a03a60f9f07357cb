export interface Output {
  stdout: string;
  stderr: string;
}

export interface OutputLimits {
  maxBytes?: number;
  maxLines?: number;
}

export function countLines(text: string): number {
  let lines = text === "" || text.endsWith("\n") ? 0 : 1;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

/** `second` after `first`, starting on a line of its own. */
export function joinLines(first: string, second: string): string {
  return first === "" || second === "" || first.endsWith("\n") ? first + second : `${first}\n${second}`;
}

/** Measured as Flue shows it: with one more line break between the two streams. */
export function fits({ stdout, stderr }: Output, { maxBytes = Infinity, maxLines = Infinity }: OutputLimits): boolean {
  if (stdout.length + stderr.length > maxBytes) return false;
  const shown = stdout && stderr ? `${stdout}\n${stderr}` : stdout || stderr;
  return (
    (maxBytes === Infinity || Buffer.byteLength(shown) <= maxBytes) &&
    (maxLines === Infinity || countLines(shown) <= maxLines)
  );
}

/** Starts at a line unless that would waste half of the room, and always at a character. */
export function tail(text: string, maxBytes: number, maxLines = Infinity): string {
  if (maxBytes < 1 || maxLines < 1) return "";
  // One code unit more than can fit, so that half a surrogate pair is always cut off, and a line's start is seen.
  const bytes = Buffer.from(text.slice(-maxBytes - 1));
  let start = Math.max(0, bytes.length - maxBytes);
  if (start > 0) {
    const lineStart = bytes.indexOf("\n", start - 1) + 1;
    if (lineStart > 0 && bytes.length - lineStart >= maxBytes / 2) start = lineStart;
    while (((bytes[start] ?? 0) & 0xc0) === 0x80) start++;
  }
  return bytes
    .toString("utf8", start)
    .split(/(?<=\n)/)
    .slice(-maxLines)
    .join("");
}

/** The tails of both streams and then `notice`, within the limits unless the notice would take over half of them. */
export function cut({ stdout, stderr }: Output, limits: OutputLimits, notice: string): Output {
  const { maxBytes = Infinity, maxLines = Infinity } = limits;
  // Up to two line breaks join the three parts.
  const bytes = Math.floor(Math.max(maxBytes - Buffer.byteLength(notice) - 2, maxBytes / 2));
  const lines = Math.floor(Math.max(maxLines - countLines(notice) - 1, maxLines / 2));
  // stderr gets half of the room, and whatever stdout leaves of the other half.
  const outShare = tail(stdout, Math.floor(bytes / 2), Math.floor(lines / 2));
  const rest = (text: string, other: string): string =>
    tail(text, bytes - Buffer.byteLength(other), lines - countLines(other));
  const errTail = rest(stderr, outShare);
  return { stdout: rest(stdout, errTail), stderr: joinLines(errTail, notice) };
}
