import type { CommandNode, PipelineNode, SimpleCommandNode } from "just-bash";
import { headDemand } from "../../commands/head-tail.ts";
import { ENDLESS } from "../devices.ts";
import type { EndlessInput } from "../endless-input.ts";
import { Refusal } from "../notices.ts";
import { command, helper, nameOf, nodesOf, statement, textOf, word } from "./nodes.ts";
import type { Task } from "./rewrite.ts";

/** For a reader that takes a few lines, and does not say how many. */
const SOME = 100_000;
const STOPS_EARLY =
  /^(?:rm|cp|mv|ln|unzip|patch|true|read|break|exit|bash|sh)$|\.sh$|^\.\/|\bexit\b|[\d/ ;{][qQ]\b|^-\w*[mq]\d*$/;

function isEndless(node: CommandNode | undefined): boolean {
  const reads = (path: string | undefined): boolean => ENDLESS.includes(path ?? "");
  if (nameOf(node) === "yes") return true;
  return (
    node?.type === "SimpleCommand" && !/^(?:head|dd)$/.test(nameOf(node) ?? "") && node.args.map(textOf).some(reads)
  );
}

/** `cmd < /dev/zero` becomes `cat /dev/zero | cmd`. */
function pipeDevice(node: PipelineNode): void {
  const [first] = node.commands;
  const at = first?.redirections.findIndex(
    (given) => given.operator === "<" && ENDLESS.includes(textOf(given.target) ?? ""),
  );
  if (!first || at === undefined || at < 0) return;
  node.commands.unshift(command("cat", textOf(first.redirections.splice(at, 1)[0]?.target) ?? ""));
  node.pipeStderr?.unshift(false);
}

function insert(node: PipelineNode, at: number, stage: CommandNode): void {
  node.commands.splice(at, 0, stage);
  node.pipeStderr?.splice(at, 0, false);
}

/**
 * Tells `yes` and `/dev/urandom` how much their pipeline reads. Behind a filter that is a guess, so a further stage
 * refuses if it was too little. Where nothing bounds them they are told nothing, and refuse.
 */
export function endlessPipelines(node: PipelineNode): void {
  pipeDevice(node);
  const { commands } = node;
  const [source] = commands;
  if (source?.type !== "SimpleCommand" || !isEndless(source)) return;
  const tell = (...args: Parameters<typeof helper>): void => {
    const value = { type: "Script" as const, statements: [statement(helper(...args))] };
    source.args.push(word({ type: "CommandSubstitution", body: value, legacy: false }));
  };
  const at = commands.findIndex((stage) => nameOf(stage) === "head");
  const head = commands[at] as SimpleCommandNode | undefined;
  if (head) {
    tell("demand", at === 1 ? "exact" : "filtered", ...head.args);
    if (at > 1) insert(node, at, helper("enough", ...head.args));
    return;
  }
  const words = nodesOf(commands.slice(1)).flatMap((inner) => textOf(inner as SimpleCommandNode["name"]) ?? []);
  const numbers = words.flatMap((text) => text.match(/\d+/g) ?? []).map(Number);
  if (words.some((text) => STOPS_EARLY.test(text))) tell("demand", "exact", `-n${Math.max(SOME, ...numbers) + 1}`);
}

export function demand(endless: EndlessInput): Task {
  return async ([how, ...args]) => {
    const wanted = headDemand(args);
    endless.demand =
      wanted && how === "filtered" ? { ...wanted, count: Math.min(wanted.count * 16, 2 ** 26) + 4096 } : wanted;
    return 0;
  };
}

export const enough: Task = async (args, { stdin }) => {
  const [bytes, wanted] = [String(stdin), headDemand(args)];
  const size = wanted?.unit === "lines" ? bytes.split("\n").length - 1 : bytes.length;
  if (wanted && size > wanted.count) return bytes;
  throw new Refusal("a filter that keeps so little of an endless input", "put `head` before the filter");
};
