import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, fromBuffer, toBuffer, unmarkedText } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import type { Engine } from "./engine.ts";
import { MODE_NAMES, type Style, withMode } from "./modes.ts";
import { Session } from "./session.ts";

interface Invocation {
  style: Style;
  flags: Set<string>;
  /** These run first, and an error in one ends the run only with `-bail`. */
  preludes: string[];
  database: string;
  statements: string[];
}

const FLAGS = ["bail", "batch", "readonly", "version"];
const SETTINGS: Record<string, keyof Style> = { separator: "separator", newline: "rowEnd", nullvalue: "forNull" };

function invocationOf([...args]: string[]): Invocation {
  let style: Style = { mode: "list", separator: "|", rowEnd: "\n", forNull: "", table: "table", widths: [], wrap: 0 };
  const [flags, preludes, operands]: [Set<string>, string[], string[]] = [new Set(), [], []];
  for (let arg = args.shift(); arg !== undefined; arg = args.shift()) {
    const name = /^--?([a-z]+)$/.exec(arg)?.[1];
    if (!name) operands.push(arg);
    else if (FLAGS.includes(name)) flags.add(name);
    else if (name === "cmd") preludes.push(args.shift() ?? "");
    else if (name === "init") preludes.unshift(`.read '${args.shift()}'`);
    else if (/^(?:no)?headers?$/.test(name)) style.hasHeader = !name.startsWith("no");
    else if (Object.hasOwn(SETTINGS, name)) style = { ...style, [SETTINGS[name] as string]: args.shift() ?? "" };
    // Unlike `.mode csv`, the option leaves the end of a row as it is.
    else if (name === "csv") style = { ...withMode(style, name), rowEnd: style.rowEnd };
    else if (MODE_NAMES.includes(name)) style = withMode(style, name);
    else {
      const known = [...FLAGS, "cmd", "init", "header", ...Object.keys(SETTINGS), ...MODE_NAMES];
      throw new Refusal(`the option ${arg}`, `it has -${known.join(" -")}`);
    }
  }
  const [database = "", ...statements] = operands;
  if (database.startsWith("file:")) throw new Refusal("a URI", "give the file's name");
  return { style, flags, preludes, database, statements };
}

async function runAll(
  call: Call,
  session: Session,
  { preludes, statements }: Invocation,
  script: string,
): Promise<void> {
  for (const [at, text] of [...preludes, ...statements].entries()) {
    const status = await session.runArgument(text);
    if (status && (at >= preludes.length || session.bails)) call.exitCode = status;
    if (session.isOver || (status && call.exitCode === status)) return;
  }
  call.exitCode = (await session.runScript(script)) || call.exitCode;
}

async function runOn(call: Call, engine: Engine, invocation: Invocation, script: string): Promise<void> {
  const { style, flags, database } = invocation;
  const { maxDatabaseBytes, maxDatabaseResultBytes, maxArrayElements } = call.context.limits;
  function checked(bytes: Bytes): Bytes {
    if (bytes.length > maxDatabaseBytes)
      throw new RangeError(`database size limit exceeded (${maxDatabaseBytes} bytes)`);
    return bytes;
  }
  const isFile = database !== "" && database !== ":memory:";
  const before = isFile && (await call.stat(database)) ? checked(await call.read(database)) : undefined;
  if (isFile && before === undefined && flags.has("readonly")) throw new Error(`unable to open database "${database}"`);
  if (isFile && before !== undefined && (await call.stat(`${database}-wal`))?.size)
    throw new Refusal("a database with a write-ahead log beside it");
  await engine.open(before ? toBuffer(before) : undefined, {
    rows: maxArrayElements,
    resultBytes: maxDatabaseResultBytes,
  });
  if (isFile && before === undefined) await call.save(database, "");
  if (flags.has("readonly")) await engine.query("pragma query_only = on");
  try {
    await runAll(call, new Session(call, engine, style, flags.has("bail")), invocation, script);
  } finally {
    // What was committed before an error stays.
    const after = isFile && !engine.$closed && (await engine.close());
    if (after) await call.save(database, checked(fromBuffer(after)));
  }
}

/** just-bash's `sqlite3` rounds large integers, knows no dot commands, and drops every argument after the first statement. */
export const sqlite3: Tool = {
  name: "sqlite3",
  loadsLibrary: true,
  takesTurns: true,
  async run(call) {
    const invocation = invocationOf(call.args);
    if (invocation.flags.has("version"))
      Object.assign(invocation, { database: "", statements: ["select sqlite_version() || ' ' || sqlite_source_id()"] });
    const script = invocation.statements.length > 0 ? "" : unmarkedText(await call.read("-"));
    const { withEngine } = await import("./engine.ts");
    await withEngine(call, (engine) => runOn(call, engine, invocation, script));
  },
};
