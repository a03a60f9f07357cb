import { randomBytes } from "node:crypto";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";
import { type Label, type Machine, NEXT_FILE } from "./machine.ts";
import type { Reader } from "./reader.ts";
import type { Runtime } from "./runtime.ts";
import type { Streams } from "./streams.ts";
import { isReserved, stringValue } from "./tokens.ts";
import { fatal, fromInput, TypedRegex, toNumber } from "./values.ts";
import { type Cell, scalarIn } from "./variables.ts";

const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;

/** Carries out `name=value` from the command line. False if `text` is not of that form. */
export function assignFrom(runtime: Runtime, text: Bytes): boolean {
  const [, name, source = ""] = ASSIGNMENT.exec(text) ?? [];
  if (!name) return false;
  if (isReserved(name)) fatal(`cannot use gawk builtin \`${name}' as variable name`);
  const cell = runtime.variable(name);
  scalarIn(cell, name);
  if (/^@\/.*\/$/s.test(source)) cell.value = new TypedRegex(source.slice(2, -1));
  else cell.value = fromInput(stringValue(source, (message) => runtime.warn(message)));
  return true;
}

function increment(cell: Cell): void {
  const { value } = cell;
  cell.value = (typeof value === "number" ? value : toNumber(scalarIn(cell, ""))) + 1;
}

/** The records of the files in ARGV, with what happens between the files. */
export class MainInput {
  readonly beginFile: Label = { at: -1 };
  readonly endFile: Label = { at: -1 };
  /** `-i inplace`: what is printed while a file is read replaces it. */
  editsInPlace = false;
  readonly #runtime: Runtime;
  readonly #streams: Streams;
  readonly #machine: Machine;
  readonly #number: Cell;
  readonly #numberInFile: Cell;
  readonly #terminator: Cell;
  #reader: Reader | undefined;
  #nextOperand = 1;
  #sawFile = false;
  #records = 0;
  #edited: string | undefined;

  constructor(runtime: Runtime, streams: Streams, machine: Machine) {
    this.#runtime = runtime;
    this.#streams = streams;
    this.#machine = machine;
    this.#number = runtime.variable("NR");
    this.#numberInFile = runtime.variable("FNR");
    this.#terminator = runtime.variable("RT");
  }

  /** The next record, if it has been read already. */
  take(): Bytes | undefined {
    const reader = this.#reader;
    const record = reader?.next(this.#runtime.recordEnd);
    if (!reader || record === undefined) return undefined;
    const most = this.#machine.mostRecords;
    if (++this.#records > most) throw new RangeError(`limit of ${most} records exceeded (maxAwkIterations)`);
    increment(this.#number);
    increment(this.#numberInFile);
    this.#terminator.value = reader.terminator;
    return record;
  }

  /** The next record. Undefined after the last file. */
  async read(): Promise<Bytes | undefined> {
    for (;;) {
      const record = this.take();
      if (record !== undefined) return record;
      if (this.#reader?.isComplete) await this.leaveFile();
      else if (this.#reader) {
        await this.#streams.drain();
        await this.#reader.fill();
      } else if (!(await this.#enterFile())) return undefined;
    }
  }

  async leaveFile(): Promise<void> {
    if (!this.#reader) return;
    await this.close();
    await this.#machine.execute(this.endFile.at);
  }

  async close(): Promise<void> {
    await this.#reader?.close();
    this.#reader = undefined;
  }

  /** Puts the new content of the file that is being edited in its place, or else drops it. */
  async endEdit(keeps: boolean): Promise<void> {
    const path = this.#edited;
    if (path === undefined) return;
    this.#edited = undefined;
    const runtime = this.#runtime;
    const { fs } = runtime.call;
    const draft = await this.#streams.restoreStdout();
    if (!keeps) return fs.rm(draft);
    const suffix = runtime.textIn(runtime.variable("INPLACE_SUFFIX"));
    await fs.chmod(draft, (await fs.stat(path)).mode & 0o7777);
    if (suffix) await fs.mv(path, path + bytesToText(suffix));
    await fs.mv(draft, path);
  }

  /** Carries out the assignments before it. Stdin is read if no operand names a file. */
  #nextName(): Bytes | undefined {
    const runtime = this.#runtime;
    while (this.#nextOperand < toNumber(scalarIn(runtime.variable("ARGC"), "ARGC"))) {
      const operand = runtime.textIn(runtime.array("ARGV").find(this.#nextOperand));
      if (operand !== "") runtime.variable("ARGIND").value = this.#nextOperand;
      this.#nextOperand++;
      if (operand !== "" && !assignFrom(runtime, operand)) return operand;
    }
    return this.#sawFile ? undefined : "-";
  }

  /** False if there are no more files. */
  async #enterFile(): Promise<boolean> {
    const runtime = this.#runtime;
    const name = this.#nextName();
    if (name === undefined) return false;
    this.#sawFile = true;
    await this.endEdit(true);
    const error = runtime.variable("ERRNO");
    error.value = "";
    const reader = await this.#streams.openFile(name);
    const reason = runtime.textIn(error);
    runtime.variable("FILENAME").value = fromInput(name);
    this.#numberInFile.value = 0;
    if (this.editsInPlace && reader) await this.#beginEdit(name);
    if (this.beginFile.at >= 0) runtime.record.load("");
    this.#reader = reader;
    if ((await this.#machine.execute(this.beginFile.at)) === NEXT_FILE) await this.leaveFile();
    else if (reason === "Is a directory")
      runtime.warn(`command line argument \`${bytesToText(name)}' is a directory: skipped`);
    else if (!reader) fatal(`cannot open file \`${name}' for reading: ${reason}`);
    return true;
  }

  async #beginEdit(name: Bytes): Promise<void> {
    const { call } = this.#runtime;
    if (name === "-") return this.#runtime.warn("inplace::begin: disabling in-place editing for invalid FILENAME `-'");
    if (name.startsWith("/dev/")) throw new Refusal("editing a device in place", "name a file");
    await this.#streams.divertStdout(`${name}.gawk.${randomBytes(3).toString("hex")}`);
    this.#edited = call.path(bytesToText(name));
  }
}
