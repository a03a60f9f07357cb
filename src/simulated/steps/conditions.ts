import type { CommandNode } from "just-bash";
import { PatternError } from "../../regex/pattern.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { FileStatus } from "../../vfs/vfs.ts";
import { ByteRegex } from "../commands/posix-regex.ts";
import { descriptorAt } from "../streams/descriptors.ts";
import { calculate } from "../words/arithmetic.ts";
import { expandParts, expandPattern, expandText } from "../words/expand.ts";
import { compareText } from "../words/glob.ts";
import { referenceOf } from "../words/parameters.ts";
import { regexOf } from "../words/pieces.ts";
import { bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { asCommand, CommandError } from "./errors.ts";
import type { Shell } from "./shell.ts";

type Condition = Extract<CommandNode, { type: "ConditionalCommand" }>["expression"];

export const UNARY = /^-[abcdefghknoprstuvwxzGLNORS]$/;
export const BINARY = /^(?:==?|!=|[<>]|-(?:eq|ne|lt|le|gt|ge|nt|ot|ef))$/;

const MODE_BITS: Record<string, number> = { "-u": 0o4000, "-g": 0o2000, "-k": 0o1000 };

let lastRegex: { key: string; regex: ByteRegex } | undefined;

/** `[[ ]]` */
export async function testCondition(shell: Shell, node: Condition): Promise<boolean> {
  switch (node.type) {
    case "CondNot":
      return !(await testCondition(shell, node.operand));
    case "CondAnd":
      return (await testCondition(shell, node.left)) && testCondition(shell, node.right);
    case "CondOr":
      return (await testCondition(shell, node.left)) || testCondition(shell, node.right);
    case "CondGroup":
      return testCondition(shell, node.expression);
    case "CondWord":
      return (await expandText(shell, node.word.parts)) !== "";
    case "CondUnary":
      return testOne(shell, node.operator, await expandText(shell, node.operand.parts));
  }
  const { operator, right } = node;
  const left = await expandText(shell, node.left.parts);
  if (operator === "=~") return matchRegex(shell, left, regexOf(await expandParts(shell, right.parts)));
  if (operator.endsWith("="))
    return (await expandPattern(shell, right.parts, { extended: true })).matches(left) !== (operator === "!=");
  const other = await expandText(shell, right.parts);
  return asCommand("[[", () => testTwo(shell, left, operator, other, (text) => calculate(text, shell.variables)), true);
}

function matchRegex(shell: Shell, text: string, source: string): boolean {
  const fold = shell.state.shoptOptions.nocasematch ?? false;
  const singleBytes = shell.hasSingleBytes;
  const key = `${fold} ${singleBytes} ${source}`;
  try {
    if (lastRegex?.key !== key)
      lastRegex = { key, regex: new ByteRegex(textToBytes(source), { syntax: "extended", fold, singleBytes }) };
  } catch (error) {
    throw error instanceof PatternError ? new CommandError(`[[: ${source}: ${error.message}`, 2) : error;
  }
  const bytes = textToBytes(text);
  const spans = lastRegex.regex.exec(bytes) ?? [];
  const group = (_: unknown, index: number): string => bytesToText(bytes.slice(spans[2 * index], spans[2 * index + 1]));
  shell.variables.setList("BASH_REMATCH", Array.from({ length: spans.length / 2 }, group));
  return spans.length > 0;
}

function statusOf(shell: Shell, name: string): Promise<FileStatus | undefined> {
  return unlessPathError(shell.files.tree.stat(shell.path(name)));
}

export async function testOne(shell: Shell, operator: string, operand: string): Promise<boolean> {
  const { variables } = shell;
  if (operator === "-z" || operator === "-n") return (operand === "") === (operator === "-z");
  if (operator === "-o") return shell.state.options[operand] === true;
  if (operator === "-R") return variables.has("namerefs", operand);
  if (operator === "-v") {
    if (/\[[@*]\]$/.test(operand)) return variables.count(operand.slice(0, -3)) > 0;
    const { name, key } = await referenceOf(shell, operand);
    return variables.get(name, key) !== undefined;
  }
  if ("tbSN".includes(operator[1] as string)) return false;
  const path = shell.path(operand);
  const channel = shell.descriptors.at(path);
  if (channel) {
    const passed =
      { file: "fs", pipe: "p", device: "c" }[channel.kind] + (descriptorAt(path) === undefined ? "" : "Lh");
    return `aerwOG${passed}`.includes(operator[1] as string);
  }
  const { tree } = shell.files;
  if (operator === "-L" || operator === "-h") return (await tree.lookup(path))?.type === "symlink";
  if (operator === "-r" || operator === "-w" || operator === "-x")
    return tree.access(path, operator[1] as "r" | "w" | "x");
  if ("aeOG".includes(operator[1] as string)) return tree.exists(path);
  const status = await statusOf(shell, operand);
  if (operator === "-f" || operator === "-d") return status?.type === (operator === "-f" ? "file" : "directory");
  if (operator === "-s") return status !== undefined && (status.size > 0 || status.type === "directory");
  return ((status?.mode ?? 0) & (MODE_BITS[operator] ?? 0)) !== 0;
}

export async function testTwo(
  shell: Shell,
  left: string,
  operator: string,
  right: string,
  numberOf: (text: string) => bigint,
): Promise<boolean> {
  if (operator.endsWith("=")) return (left === right) !== (operator === "!=");
  if (operator === "<" || operator === ">") return compareText(left, right) === (operator === "<" ? -1 : 1);
  if (operator === "-nt" || operator === "-ot" || operator === "-ef") {
    const [a, b] = [await statusOf(shell, left), await statusOf(shell, right)];
    if (operator === "-ef") return a !== undefined && a.identity === b?.identity;
    const [newer, older] = operator === "-nt" ? [a, b] : [b, a];
    return newer !== undefined && (!older || newer.mtime > older.mtime);
  }
  const [a, b] = [numberOf(left), numberOf(right)];
  return (
    { "-eq": a === b, "-ne": a !== b, "-lt": a < b, "-le": a <= b, "-gt": a > b, "-ge": a >= b }[operator] ?? false
  );
}
