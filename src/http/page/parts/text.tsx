import type { ComponentChild, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ago } from "../format.ts";

/** What would hide or reorder the text around it: controls, separators, marks of direction, and invisible tags. */
const UNSEEN = "\\p{Cc}\\p{Zl}\\p{Zp}\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}";
const SHORT_NAMES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\x1b": "ESC" };
/** Of a run of them, so many are named. A text with more runs than are marked gets no element for each. */
const MOST = { named: 3, marked: 8 };

const patterns = new Map<string, RegExp>();

/** Names each run of such characters, but for those in `keep`. */
export function visible(text: string, keep = ""): ComponentChild {
  if (!patterns.has(keep)) patterns.set(keep, new RegExp(`((?:(?![${keep}])[${UNSEEN}]){1,1000})`, "u"));
  const parts = text.split(patterns.get(keep) as RegExp);
  if (parts.length === 1) return text;
  if (parts.length > 2 * MOST.marked + 1)
    return parts.map((part, index) => (index % 2 ? `‹${nameOf(part)}›` : part)).join("");
  return parts.map((part, index) =>
    index % 2 ? (
      <span key={index} class="unseen">
        {nameOf(part)}
      </span>
    ) : (
      part
    ),
  );
}

function nameOf(run: string): string {
  const characters = [...run];
  const names = characters.slice(0, MOST.named).map((character) => {
    const code = (character.codePointAt(0) as number).toString(16).toUpperCase().padStart(4, "0");
    return SHORT_NAMES[character] ?? `U+${code}`;
  });
  return names.join(" ") + (characters.length > MOST.named ? ` and ${characters.length - MOST.named} more` : "");
}

/** Text that a stranger wrote. */
export function Text({ children, keep }: { children: string; keep?: string }): JSX.Element {
  return <bdi dir="ltr">{visible(children, keep)}</bdi>;
}

const TICK_MS = 30_000;

export function Time({ time }: { time: string }): JSX.Element {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, []);
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {ago(time, Math.max(now, Date.now()))}
    </time>
  );
}
