import type { CommandNode, ResolvedCommandContext } from "just-bash";

/** What takes the place of a command, if anything does. */
export type Rewrite = (node: CommandNode) => CommandNode | undefined;

/** One job of the helper command. A number is its exit code, text is its output, and a pair is both. */
export type Task = (args: string[], context: ResolvedCommandContext) => Promise<number | string | [string, number]>;
