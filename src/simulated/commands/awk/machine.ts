import type { Runtime } from "./runtime.ts";
import type { Streams } from "./streams.ts";
import { fatal, type Scalar } from "./values.ts";
import { type Cell, cellOf } from "./variables.ts";

/*
 * A program is a list of steps, each a closure that returns the address of the next. Loops and calls are jumps, so a
 * program can wait between any two steps, however deep its calls are, and costs no promise while it has no need to.
 */
export type Step = () => number;

/** What a step returns in place of an address. */
export const DONE = -1;
export const NEXT_FILE = -2;
export const WAITING = -3;

/** An address that may not be known yet when a jump to it is compiled. */
export interface Label {
  at: number;
}

export interface Routine extends Label {
  params: number;
  /** Its parameters and its temporary variables. */
  cells: number;
}

export interface Frame {
  cells: Cell[];
  /** How far each `for (key in array)` and each sort has come. */
  progress: unknown[];
  caller: Frame | undefined;
  returnTo: number;
  depth: number;
}

/** Thrown by `exit`. */
export class Exit extends Error {}

const DEEPEST_CALLS = 250_000;
const TURNS_BETWEEN_CHECKS = 64;
/** Loops and calls may take this many turns for each record that `maxAwkIterations` allows. */
const TURNS_PER_RECORD = 3;

export class Machine {
  readonly steps: Step[] = [];
  readonly top: Frame = { cells: [], progress: [], caller: undefined, returnTo: DONE, depth: 0 };
  frame: Frame = this.top;
  /** What the function that returned last gave. */
  result: Scalar = null;
  readonly mostRecords: number;
  readonly #runtime: Runtime;
  readonly #streams: Streams;
  #awaited: Promise<number> | undefined;
  #fuel = TURNS_BETWEEN_CHECKS;
  #turns = 0;
  #isInSection = false;

  constructor(runtime: Runtime, streams: Streams) {
    this.#runtime = runtime;
    this.#streams = streams;
    this.mostRecords = Number(runtime.call.context.limits.maxAwkIterations);
  }

  /** Runs from `start` as far as it can without waiting. If it returns `WAITING`, `finish` must follow. */
  run(start: number): number {
    const { steps } = this;
    let at = start;
    while (at >= 0) at = (steps[at] as Step)();
    return at;
  }

  async finish(): Promise<number> {
    let outcome = WAITING;
    while (outcome === WAITING) outcome = this.run(await (this.#awaited as Promise<number>));
    return outcome;
  }

  /** Runs a section other than the main rules. Another may be waiting meanwhile, since `getline` can reach the end of a file. */
  async execute(start: number): Promise<number> {
    const [frame, wasInSection] = [this.frame, this.#isInSection];
    this.frame = this.top;
    this.#isInSection = true;
    const outcome = this.run(start);
    const final = outcome === WAITING ? await this.finish() : outcome;
    this.frame = frame;
    this.#isInSection = wasInSection;
    return final;
  }

  /** `next` and `nextfile`, which also end all calls. */
  skip(outcome: number): number {
    if (this.#isInSection && outcome === DONE) fatal("`next' cannot be called from a BEGIN or END rule");
    this.frame = this.top;
    return outcome;
  }

  /** For a step to return: the program goes on at the address that `next` gives. */
  wait(next: Promise<number>): number {
    this.#awaited = next;
    return WAITING;
  }

  pause(next: number): number {
    return this.wait(this.#streams.drain().then(() => next));
  }

  /** A jump that might be repeated for ever, so it is counted and may pause. */
  turn(next: number): number {
    return --this.#fuel > 0 ? next : this.#check(next);
  }

  call(routine: Routine, cells: Cell[], returnTo: number): number {
    const depth = this.frame.depth + 1;
    if (depth > DEEPEST_CALLS) throw new RangeError(`call depth limit exceeded (${DEEPEST_CALLS})`);
    while (cells.length < routine.cells) cells.push(cellOf(undefined));
    this.frame = { cells, progress: [], caller: this.frame, returnTo, depth };
    return this.turn(routine.at);
  }

  return(result: Scalar): number {
    const { caller, returnTo } = this.frame;
    this.result = result;
    this.frame = caller ?? this.top;
    return returnTo;
  }

  #check(next: number): number {
    this.#fuel = TURNS_BETWEEN_CHECKS;
    this.#turns += TURNS_BETWEEN_CHECKS;
    const most = TURNS_PER_RECORD * this.mostRecords;
    if (this.#turns > most) throw new RangeError(`limit of ${most} loop turns and calls exceeded (maxAwkIterations)`);
    return this.#runtime.call.pauseIsDue ? this.pause(next) : next;
  }
}
