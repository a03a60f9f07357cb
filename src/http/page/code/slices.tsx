import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { count } from "../format.ts";
import { More } from "../parts/more.tsx";

export const LINES_AT_ONCE = 1000;

interface Props {
  lines: number;
  /** The highest number in the margin. */
  highest: number;
  /** A line that must be among those shown at first. */
  wanted?: number | undefined;
  class: string;
  children(start: number, end: number): ComponentChildren;
}

/** A long text, a slice at a time. It starts at the slice with the wanted line. */
export function Slices({ lines, highest, wanted = 1, class: kind, children }: Props): JSX.Element {
  const sliceOf = (line: number): number => Math.floor(Math.max(0, Math.min(line, lines) - 1) / LINES_AT_ONCE);
  const at = sliceOf(wanted);
  const [[from, to], setShown] = useState([at, at] as [number, number]);
  useEffect(() => setShown((shown) => (shown[0] <= at && at <= shown[1] ? shown : [at, at])), [at]);
  // The text may have become shorter.
  const [first, last] = [from, to].map((slice) => Math.min(slice, sliceOf(lines))) as [number, number];
  const rest = lines - (last + 1) * LINES_AT_ONCE;
  const starts = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * LINES_AT_ONCE);
  return (
    <>
      {first > 0 && <More onClick={() => setShown([first - 1, last])}>Show earlier lines</More>}
      <div class={`code ${kind}`} style={{ "--digits": Math.max(3, String(highest).length) }}>
        {starts.map((start) => children(start, start + LINES_AT_ONCE))}
      </div>
      {rest > 0 && <More onClick={() => setShown([first, last + 1])}>Show more of the {count(rest, "line")} left</More>}
    </>
  );
}
