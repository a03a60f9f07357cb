import type { CommandNode, PipelineNode, SimpleCommandNode } from "just-bash";
import { logCaught } from "../../debug.ts";
import { fixedText, type Parse } from "./just-bash.ts";

const NEVER_READ = new Set(
  `: [ basename cd chmod cp date dirname du echo exit export false ln ls mkdir mktemp mv printenv printf pwd readlink
   realpath rm rmdir seq set sleep stat test touch tree true unset which`.split(/\s+/),
);

/** Commands that leave stdin alone when given this many operands, as long as the other arguments are these options. */
const READ_WITHOUT_OPERANDS = new Map([
  ["cat", { operands: 1, options: /^-[nbsAeEtTv]+$/ }],
  ["wc", { operands: 1, options: /^-[clmw]+$/ }],
  ["head", { operands: 1, options: /^(-[cn]|(-[cn]?)?\+?\d+[a-zA-Z]*)$/ }],
  ["tail", { operands: 1, options: /^(-[cn]|(-[cn]?)?\+?\d+[a-zA-Z]*)$/ }],
  ["grep", { operands: 2, options: /^-[EFHILRchilnoqrsvwx]+$/ }],
  ["sed", { operands: 2, options: /^-[Einr]+$/ }],
]);

/**
 * just-bash needs all of stdin before it starts, and many callers leave ours open for ever, so we wait for it only
 * if the script might read it. Any doubt means yes.
 */
export function mayReadStdin(script: string, parse: Parse): boolean {
  if (/\/dev\/(stdin|fd)|\/proc\/|<&|>&0/.test(script)) return true;
  try {
    return reads(parse(script));
  } catch (error) {
    logCaught(error);
    // The shell will report the syntax error, but may run what comes before it.
    return true;
  }
}

function reads(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  const node = value as CommandNode | PipelineNode;
  if (node.type === "Pipeline") return reads(node.commands[0]);
  const redirected = "redirections" in node && node.redirections.some(({ fd, operator }) => !fd && operator[0] === "<");
  if (node.type !== "SimpleCommand") return redirected ? reads(node.redirections) : Object.values(node).some(reads);
  return (!redirected && commandReads(node)) || Object.values(node).some(reads);
}

function commandReads(command: SimpleCommandNode): boolean {
  if (command.name === null) return false;
  const name = fixedText(command.name) ?? "";
  if (NEVER_READ.has(name)) return false;
  const args = command.args.map((word) => fixedText(word) ?? "-");
  if (name === "find") return args.some((arg) => /^-(exec|ok|$)/.test(arg));
  const rule = READ_WITHOUT_OPERANDS.get(name);
  if (!rule) return true;
  const operands = args.filter((arg) => !rule.options.test(arg));
  return operands.length < rule.operands || operands.some((arg) => arg.startsWith("-"));
}
