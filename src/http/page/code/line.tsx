import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format.ts";
import { visible } from "../parts/text.tsx";
import type { Token } from "./tokens.ts";

/** A longer line comes in pieces of this length. */
const LINE_LENGTH = 2000;

export function Line({ tokens }: { tokens: Token[] }): JSX.Element {
  const [length, setLength] = useState(LINE_LENGTH);
  // Only a line of one token is long.
  const rest = (tokens[0]?.text.length ?? 0) - length;
  return (
    <>
      {tokens.map(({ text, kind }, index) => (
        <span key={index} class={kind || undefined}>
          {visible(text.slice(0, length), "\t")}
        </span>
      ))}
      {rest > 0 && (
        <button type="button" class="rest" onClick={() => setLength(length * 4)}>
          {count(rest, "more character")}
        </button>
      )}
    </>
  );
}
