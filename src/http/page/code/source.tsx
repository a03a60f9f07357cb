import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { change } from "../address.ts";
import { useColours } from "./colours.ts";
import { Line } from "./line.tsx";
import { Slices } from "./slices.tsx";

interface Props {
  lines: string[];
  path: string;
  /** The line that the address names. */
  marked: number | undefined;
}

export function Source({ lines, path, marked }: Props): JSX.Element {
  return (
    <Slices lines={lines.length} highest={lines.length} wanted={marked} class="plain">
      {(start, end) => <Slice key={start} {...{ lines, start, end, path, marked }} />}
    </Slices>
  );
}

function Slice({ lines, start, end, path, marked }: Props & { start: number; end: number }): JSX.Element {
  const texts = useMemo(() => [lines.slice(start, end)], [lines, start, end]);
  const [tokens = []] = useColours(texts, path);
  const markedRow = useRef<HTMLDivElement>(null);
  const isFirst = useRef(true);
  useEffect(() => markedRow.current?.scrollIntoView({ block: isFirst.current ? "center" : "nearest" }), [marked]);
  useEffect(() => {
    isFirst.current = false;
  }, []);
  return (
    <>
      {tokens.map((line, index) => {
        const number = start + index + 1;
        const isMarked = number === marked;
        return (
          <div key={number} class={isMarked ? "line marked" : "line"} ref={isMarked ? markedRow : undefined}>
            <button
              type="button"
              class="number"
              tabIndex={-1}
              data-number={number}
              aria-label={`Line ${number}`}
              onClick={() => change({ line: number })}
            />
            <span class="text">
              <Line tokens={line} />
            </span>
          </div>
        );
      })}
    </>
  );
}
