/** How just-bash's commands and ours say that they lack something, as opposed to a failure that a real one would have. */
const REFUSAL =
  /^.*(?:invalid option|unrecognized option|unknown option|unknown predicate|not supported|not implemented).*$/gim;

const MOST_NOTICES = 20;

export const REAL_PROGRAMS = 'real programs need a provider such as "bubblewrap"';

/** Something that a real program would do, and this shell cannot. */
export class Refusal extends Error {
  constructor(what: string, wayRound: string = REAL_PROGRAMS) {
    super(`${what} is not supported in this simulated shell: ${wayRound}`);
  }
}

/**
 * What the simulation could not do. A script that hides its errors expects those of real programs, and would take
 * the silence for an answer, so these reach the caller's stderr whatever the script does with its own.
 */
export class Notices {
  readonly #lines = new Set<string>();

  add(line: string): void {
    if (this.#lines.size < MOST_NOTICES) this.#lines.add(line);
  }

  addRefusalsIn(stderr: string): void {
    for (const [line] of stderr.matchAll(REFUSAL)) this.add(line);
  }

  appendTo(stderr: string): string {
    const missing = [...this.#lines].filter((line) => !stderr.includes(line));
    if (missing.length === 0) return stderr;
    return `${stderr}${/[^\n]$/.test(stderr) ? "\n" : ""}${missing.join("\n")}\n`;
  }
}
