import { expect } from "vitest";

/** What a workload tells of itself: see workloads/progress.py. */
export function parseNote(text: string) {
  const [run, first, step, time] = text.split(" ");
  return { run, first: Number(first), step: Number(step), time: Number(time) };
}

const revisionsOf = (commits) => [...new Set(commits.map(({ revision }) => revision))];

/**
 * What the store owes, with no clock in it. Progress that was seen is owed once a later command is acknowledged, or two
 * more background saves are in the store: the first may have scanned already, and the second, an interval on, has not.
 */
export class Ledger {
  /** The lines that were acknowledged, by the name of their file. */
  lists = { commands: [], calls: [], uploads: [] };
  /** Those that have been seen in the store, oldest first. */
  revisions = [];
  saves = 0;
  /** Saves, and the commits of commands. */
  scans = 0;
  /** The step that the store must hold by now, by workload. */
  owed = {};
  #reader;
  #sightings = [];
  #debts = [];

  constructor(reader) {
    this.#reader = reader;
  }

  owe(notes) {
    for (const [name, { step }] of Object.entries(notes)) this.owed[name] = Math.max(this.owed[name] ?? 0, step);
  }

  /** Catches up with the store. `notes` are from before the call. */
  async look(notes?) {
    await this.#reader.refresh();
    const [last, { revision }] = [this.revisions.at(-1) ?? 0, this.#reader];
    const latest = await this.#reader.history({ before: revision + 1, limit: revision - last + 1 });
    const commits = latest.filter((commit) => commit.revision > last).reverse();
    this.revisions.push(...revisionsOf(commits));
    this.saves += revisionsOf(commits.filter(({ background }) => background)).length;
    this.scans += revisionsOf(commits.filter(({ background, exitCode }) => background || exitCode === 0)).length;
    while (this.#sightings[0]?.saves + 2 <= this.saves) this.owe(this.#sightings.shift().notes);
    if (notes) this.#sightings.push({ notes, saves: this.saves });
  }

  /** What is not owed yet may be lost with a kill, and later saves say nothing of it. */
  forgetSightings() {
    this.#sightings = [];
  }

  /** The workloads' steps wait for `settle`, since to examine them now would take their CPU. */
  async expectStored(when: string) {
    await this.look();
    this.#debts.push({ when, revision: this.revisions.at(-1), owed: { ...this.owed } });
    for (const [list, lines] of Object.entries(this.lists)) {
      const stored = (await this.#reader.readFile(`/workspace/${list}`, "utf8")).split("\n");
      const wrong = lines.filter((line) => !stored.includes(line) || stored.indexOf(line) !== stored.lastIndexOf(line));
      expect(wrong, `${list} that are lost or repeated ${when}`).toEqual([]);
    }
  }

  /** `steps` are those that the store holds, by revision and then by workload. */
  settle(steps) {
    for (const { when, revision, owed } of this.#debts) {
      for (const [name, step] of Object.entries(owed)) {
        expect(steps.get(revision)[name], `the step of ${name} ${when}`).toBeGreaterThanOrEqual(step);
      }
    }
  }
}
