// What a sandbox's walls have refused or ended is told on the stderr of the commands that ran meanwhile. The server
// tells its commands, and the supervisor the spawned processes, which may end while no server runs.

/** What has happened since it was made, as lines for stderr. */
export type News = (exitCode: number | undefined) => string;

/** A notice that is due if a count has risen, or if the command has ended with a certain code. */
export type Trigger = { notice: string } & ({ count(): number } | { exitCode: number });

const KEPT = 1000;
const LINES_TOLD = 10;

export class Notices {
  triggers: Trigger[] = [];
  /** Each with its turn, and the newest last. */
  readonly #posted = new Map<string, number>();
  #turn = 0;

  post(notice: string): void {
    this.#posted.delete(notice);
    this.#posted.set(notice, ++this.#turn);
    if (this.#posted.size > KEPT) this.#posted.delete(this.#posted.keys().next().value as string);
  }

  follow(): News {
    const [since, triggers] = [this.#turn, this.triggers];
    const before = triggers.map((each) => ("count" in each ? each.count() : 0));
    return (exitCode) => {
      const due = triggers.filter((each, n) =>
        "count" in each ? each.count() > (before[n] ?? 0) : each.exitCode === exitCode,
      );
      const lines = new Set(due.map(({ notice }) => notice));
      if (this.#turn > since) for (const [notice, turn] of this.#posted) if (turn > since) lines.add(notice);
      const told = [...lines].slice(0, LINES_TOLD);
      if (lines.size > told.length) told.push(`and ${lines.size - told.length} more`);
      return told.map((line) => `sandbox: ${line}\n`).join("");
    };
  }
}

/** From the text of a cgroup's file with lines such as `oom_kill 3`: how often the kernel has enforced that limit. */
export function timesEnforced(limit: "memoryBytes" | "processes", text: string): number {
  return Number((limit === "processes" ? /^max (\d+)$/m : /^oom_kill (\d+)$/m).exec(text)?.[1] ?? 0);
}
