import type { ComponentChild, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ago } from "../format.ts";

/** What would hide or reorder the text around it: controls, separators, marks of direction, and invisible tags. */
const UNSEEN = /([\p{Cc}\p{Zl}\p{Zp}\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}])/u;
const SHORT_NAMES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\x1b": "ESC" };

/** Names each such character, but for those in `keep`. */
export function visible(text: string, keep = ""): ComponentChild {
  if (!UNSEEN.test(text)) return text;
  return text.split(UNSEEN).map((part, index) => {
    if (index % 2 === 0 || keep.includes(part)) return part;
    const code = (part.codePointAt(0) as number).toString(16).toUpperCase().padStart(4, "0");
    return (
      <span key={index} class="unseen">
        {SHORT_NAMES[part] ?? `U+${code}`}
      </span>
    );
  });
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
