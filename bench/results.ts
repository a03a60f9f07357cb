export interface Traffic {
  requests: number;
  /** The longest chain of requests that waited for each other. */
  roundTrips: number;
  bytes: number;
  byKind: Record<string, number>;
}

/** Traffic is that of the median run. */
export interface Timing extends Traffic {
  medianMs: number;
  minMs: number;
  maxMs: number;
  runs: number;
}

/** A figure, and the target that it has to meet if it has one. */
export interface Figure {
  name: string;
  value: number;
  unit: string;
  atMost?: number;
  atLeast?: number;
}

export interface Row {
  work: string;
  /** By contender. */
  timings: Record<string, Timing>;
  figures: Figure[];
}

export interface Results {
  machine: string;
  latencyMs: number;
  runtimes: { name: string; rows: Row[] }[];
}

export function holds({ value, atMost = Infinity, atLeast = -Infinity }: Figure): boolean {
  return value <= atMost && value >= atLeast;
}

export function medianOf(timings: Row["timings"], contender: string): number {
  const timing = timings[contender];
  if (!timing) throw new Error(`${contender} was not timed`);
  return timing.medianMs;
}

/** Of runs on one machine. Each row is still from one run, with its contenders side by side. */
export function joined(runs: Results[]): Results {
  const byRuntime = Map.groupBy(
    runs.flatMap(({ runtimes }) => runtimes),
    ({ name }) => name,
  );
  const runtimes = Array.from(byRuntime, ([name, parts]) => {
    const rows = new Map(parts.flatMap((part) => part.rows).map((row) => [row.work, row]));
    return { name, rows: [...rows.values()] };
  });
  return { ...(runs[0] as Results), runtimes };
}
