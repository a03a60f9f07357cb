import { logCaught, logging } from "../../../debug.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { assignFrom, MainInput } from "./input.ts";
import { DONE, Exit, Machine, NEXT_FILE, WAITING } from "./machine.ts";
import { AwkParser, type Program, SECTIONS, type Section } from "./parse.ts";
import { Runtime } from "./runtime.ts";
import { Scope } from "./scope.ts";
import { StatementCompiler } from "./statements.ts";
import { Streams, whyNotOpened } from "./streams.ts";
import type { Environment } from "./tasks.ts";
import { tokensOf } from "./tokens.ts";
import { fatal, fromInput } from "./values.ts";
import { cellOf } from "./variables.ts";

const RECORDS_BETWEEN_CHECKS = 64;

/** The address of each section, or `DONE` if the program has none such. */
type Starts = Record<Section, number>;

function isInPlace({ name, value }: { name: string; value: string }): boolean {
  return name === "i" && /^inplace(?:\.awk)?$/.test(value);
}

async function sourceOf(call: Call): Promise<Bytes> {
  const parts: Bytes[] = [];
  for (const { name, value } of call.options.all("f", "e", "i").filter((option) => !isInPlace(option))) {
    if (name === "i" && !(await call.stat(value))) throw new Refusal(`gawk's library ${value}`);
    if (name === "e") parts.push(textToBytes(value));
    else
      parts.push(
        await call
          .read(value)
          .catch(
            logging((error: Error) =>
              fatal(`cannot open source file \`${textToBytes(value)}' for reading: ${whyNotOpened(error)}`),
            ),
          ),
      );
  }
  if (!call.options.has("f", "e")) {
    const source = call.operands.shift();
    if (source === undefined)
      throw new SyntaxError("usage: awk [-F fs] [-v var=value] [-f file | 'program'] [file ...]");
    parts.push(textToBytes(source));
  }
  return parts.join("\n");
}

function compile({ sections, functions }: Program, environment: Environment): Starts {
  const { runtime, machine, routines } = environment;
  for (const [name, { params }] of functions) routines.set(name, { at: 0, params: params.length, cells: 0 });
  for (const [name, { params, body }] of functions) {
    const scope = new Scope(runtime, machine, functions, params);
    const at = new StatementCompiler(environment, scope, "function").body([body]);
    Object.assign(routines.get(name) ?? {}, { at, cells: scope.size });
  }
  const scope = new Scope(runtime, machine, functions, []);
  const starts = SECTIONS.map((name) => [
    name,
    sections[name].length > 0 ? new StatementCompiler(environment, scope, name).body(sections[name]) : DONE,
  ]);
  machine.top.cells = Array.from({ length: scope.size }, () => cellOf(undefined));
  return Object.fromEntries(starts);
}

function takeArguments(runtime: Runtime): void {
  const { call } = runtime;
  for (const [index, arg] of [call.name, ...call.operands].entries())
    runtime.array("ARGV").at(index).value = fromInput(textToBytes(arg));
  runtime.variable("ARGC").value = call.operands.length + 1;
  for (const { name, value } of call.options.all("F", "v")) {
    // The suffix of a backup, under its newer name.
    const assignment = name === "F" ? `FS=${value}` : value.replace(/^inplace::suffix=/, "INPLACE_SUFFIX=");
    if (assignFrom(runtime, textToBytes(assignment))) continue;
    if (value.includes("=")) fatal(`\`${textToBytes(value.replace(/=.*/s, ""))}' is not a legal variable name`);
    throw new SyntaxError(`\`${value}' argument to \`-v' not in \`var=value' form`);
  }
}

/** Runs the rules on the records that have been read, until one needs more than the next record or a pause is due. */
function runRecords({ runtime, machine, input }: Environment, start: number, first: Bytes): number {
  let count = 0;
  for (let record: Bytes | undefined = first; record !== undefined; record = input.take()) {
    runtime.record.load(record);
    const outcome = machine.run(start);
    if (outcome !== DONE) return outcome;
    if (++count % RECORDS_BETWEEN_CHECKS === 0 && runtime.call.pauseIsDue) return machine.pause(DONE);
  }
  return DONE;
}

async function untilExit(work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
  } catch (error) {
    logCaught(error);
    if (!(error instanceof Exit)) throw error;
  }
}

async function runSections(environment: Environment, starts: Starts): Promise<void> {
  const { runtime, machine, input } = environment;
  input.beginFile.at = starts.BEGINFILE;
  input.endFile.at = starts.ENDFILE;
  await untilExit(async () => {
    await machine.execute(starts.BEGIN);
    if (!input.editsInPlace && SECTIONS.every((name) => name === "BEGIN" || starts[name] === DONE)) return;
    for (let record = await input.read(); record !== undefined; record = await input.read()) {
      const outcome = runRecords(environment, starts.main, record);
      if ((outcome === WAITING ? await machine.finish() : outcome) === NEXT_FILE) await input.leaveFile();
      if (runtime.call.pauseIsDue) await environment.streams.drain();
    }
  });
  await input.endEdit(true);
  await untilExit(() => machine.execute(starts.END));
}

export async function runAwk(call: Call): Promise<void> {
  const runtime = new Runtime(call);
  const program = new AwkParser(tokensOf(await sourceOf(call), (message) => runtime.warn(message))).program();
  const streams = new Streams(runtime);
  const machine = new Machine(runtime, streams);
  const input = new MainInput(runtime, streams, machine);
  const environment: Environment = { runtime, streams, machine, input, routines: new Map() };
  input.editsInPlace = call.options.given.some(isInPlace);
  takeArguments(runtime);
  const starts = compile(program, environment);
  try {
    await runSections(environment, starts);
  } catch (error) {
    // What was printed before the error still counts. The error that is reported is the first.
    streams.flushStdout();
    await streams.closeAll().catch(logCaught);
    await input.endEdit(false).catch(logCaught);
    throw error;
  } finally {
    await input.close();
  }
  await streams.closeAll();
}
