import { SingleBar } from "cli-progress";
import type { S3CachedFs } from "../index.ts";
import type { TransferProgress } from "../workspace/index.ts";
import { count, size } from "./output.ts";

const LONG_MS = 200;

/** It draws only if stderr is a terminal, and leaves nothing behind. */
function createBar(format: string): SingleBar {
  // With `linewrap` it cuts long lines itself, instead of switching a terminal mode that a kill would leave off.
  return new SingleBar({ format, stream: process.stderr, clearOnComplete: true, linewrap: true, barsize: 24 });
}

export async function withProgressBar<T>(
  verb: string,
  work: (onProgress: (progress: TransferProgress) => void) => Promise<T>,
): Promise<T> {
  const bar = createBar(`${verb} [{bar}] {percentage}% {detail}`);
  bar.start(1, 0, { detail: "listing" });
  try {
    return await work((progress) => bar.isActive && draw(bar, progress));
  } finally {
    bar.stop();
  }
}

function draw(bar: SingleBar, { files, bytes, totalFiles, totalBytes }: TransferProgress): void {
  bar.setTotal(totalBytes + totalFiles || 1);
  bar.update(bytes + files, { detail: `${size(bytes)} of ${size(totalBytes)}, ${count(files, "file")}` });
}

/** For the steps around a command, most of which are over before anybody could read a bar. */
export class StepBar {
  readonly #beforeShowing: () => void;
  #bar: SingleBar | undefined;
  #since: number | undefined;

  constructor(beforeShowing: () => void) {
    this.#beforeShowing = beforeShowing;
  }

  show(verb: string, progress: TransferProgress): void {
    this.#since ??= performance.now();
    if (!process.stderr.isTTY || performance.now() - this.#since < LONG_MS) return;
    if (!this.#bar) {
      this.#beforeShowing();
      this.#bar = createBar(`${verb} [{bar}] {percentage}% {detail}`);
      this.#bar.start(1, 0, { detail: "" });
    }
    draw(this.#bar, progress);
  }

  hide(): void {
    this.#bar?.stop();
    this.#bar = undefined;
    this.#since = undefined;
  }
}

/** For work whose size is not known beforehand. */
export async function withActivity<T>(verb: string, fs: S3CachedFs, work: () => Promise<T>): Promise<T> {
  const bar = createBar(`${verb} {duration_formatted}, {value} requests`);
  const requests = (): number => Object.values(fs.stats().requests).reduce((sum, amount) => sum + amount);
  bar.start(Number.MAX_SAFE_INTEGER, requests());
  const timer = setInterval(() => bar.update(requests()), 200);
  try {
    return await work();
  } finally {
    clearInterval(timer);
    bar.stop();
  }
}

const REPORT_EVERY_MS = 5000;
const DRAW_EVERY_MS = 100;

/**
 * Progress of work that prints lines as it goes, and may run from cron. A terminal gets one line that is redrawn, and
 * anything else a line every few seconds.
 */
export class Counter {
  readonly #verb: string;
  readonly #unit: (amount: number) => string;
  #progress: { done: number; total?: number } = { done: 0 };

  private constructor(verb: string, unit: (amount: number) => string) {
    this.#verb = verb;
    this.#unit = unit;
  }

  static async during<T>(
    verb: string,
    work: (counter: Counter) => Promise<T>,
    unit = (amount: number): string => count(amount, "workspace"),
  ): Promise<T> {
    const counter = new Counter(verb, unit);
    const timer = setInterval(() => counter.#draw(), process.stderr.isTTY ? DRAW_EVERY_MS : REPORT_EVERY_MS);
    if (process.stderr.isTTY) counter.#draw();
    try {
      return await work(counter);
    } finally {
      clearInterval(timer);
      counter.#clear();
    }
  }

  update(progress: { done: number; total?: number }): void {
    this.#progress = progress;
  }

  /** For work that prints. */
  aside<T>(work: () => T): T {
    this.#clear();
    return work();
  }

  #draw(): void {
    const { done, total } = this.#progress;
    const amount = total ? `${Math.floor((100 * done) / total)}% of ${this.#unit(total)}` : `${this.#unit(done)} seen`;
    this.#clear();
    process.stderr.write(`${this.#verb}: ${amount}${process.stderr.isTTY ? "" : "\n"}`);
  }

  #clear(): void {
    if (process.stderr.isTTY) process.stderr.write("\r\u001b[K");
  }
}
