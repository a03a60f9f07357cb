import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useColours } from "./colours.ts";
import { type ColouredLine, coloured, type DiffLine, linesOf, paired, sidesOf } from "./diff-rows.ts";
import { Line } from "./line.tsx";
import { LINES_AT_ONCE, Slices } from "./slices.tsx";

const KINDS = { " ": "same", "+": "add", "-": "del", "@": "hunk" };

/** A longer diff is drawn only once it comes near the screen, since fifty of them take seconds. */
const SHORT_LINES = 60;
const NEAR = { rootMargin: "2000px" };

interface Props {
  patch: string;
  path: string;
  isSplit: boolean;
}

export function Diff({ patch, path, isSplit }: Props): JSX.Element {
  const lines = useMemo(() => linesOf(patch), [patch]);
  const [isNear, setNear] = useState(lines.length <= SHORT_LINES);
  const room = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!room.current) return;
    const observer = new IntersectionObserver(
      (entries) => entries.some((one) => one.isIntersecting) && setNear(true),
      NEAR,
    );
    observer.observe(room.current);
    return () => observer.disconnect();
  }, []);
  if (!isNear) return <div ref={room} class="room" style={{ "--lines": Math.min(lines.length, LINES_AT_ONCE) }} />;
  const last = lines.at(-1);
  const highest = Math.max(last?.oldNumber ?? 0, last?.newNumber ?? 0);
  return (
    <Slices lines={lines.length} highest={highest} class={isSplit ? "split" : "unified"}>
      {(start, end) => <Slice key={start} {...{ lines, start, end, path, isSplit }} />}
    </Slices>
  );
}

interface SliceProps extends Omit<Props, "patch"> {
  lines: DiffLine[];
  start: number;
  end: number;
}

function Slice({ lines, start, end, path, isSplit }: SliceProps): JSX.Element {
  const { slice, sides, texts } = useMemo(() => {
    const slice = lines.slice(start, end);
    const sides = sidesOf(slice);
    return { slice, sides, texts: sides.map((side) => side.map(({ text }) => text)) };
  }, [lines, start, end]);
  const colours = useColours(texts, path);
  return useMemo(() => {
    const some = coloured(slice, sides, colours);
    const rows = isSplit ? paired(some) : some.map((line) => [line] as const);
    return (
      <>
        {rows.map(([line, other], index) => (
          <div key={index} class="line">
            {line?.sign === "@" ? (
              <span class="hunk">{line.text}</span>
            ) : isSplit ? (
              <>
                <Cells line={line} numbers={[line?.oldNumber]} />
                <Cells line={other} numbers={[other?.newNumber]} />
              </>
            ) : (
              <Cells line={line} numbers={[line?.oldNumber, line?.newNumber]} />
            )}
          </div>
        ))}
      </>
    );
  }, [slice, sides, colours, isSplit]);
}

function Cells({ line, numbers }: { line: ColouredLine | undefined; numbers: (number | undefined)[] }): JSX.Element {
  const kind = line ? KINDS[line.sign] : "gap";
  return (
    <>
      {numbers.map((number, index) => (
        <span key={index} class={`number ${kind}`} data-number={number} />
      ))}
      <span class={`text ${kind}`}>
        {line && <Line tokens={line.tokens} />}
        {line?.lacksNewline && <span class="no-newline" />}
      </span>
    </>
  );
}
