import type { BashOptions, Command, CustomCommand } from "just-bash";
import type { Vfs } from "../vfs/vfs.ts";
import { type SearchOnHost, searchCommands } from "./search-commands.ts";
import { wrapBuiltin } from "./workarounds/wrap-builtin.ts";

type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/**
 * `sqlite3` reads a database whole and writes it back whole, under a lock that just-bash keeps for each filesystem
 * object. Every command has its own, so parallel ones would overwrite each other's rows.
 */
function sqliteInTurn(inTurn: InTurn): Command {
  return wrapBuiltin("sqlite3", (args, builtin) => inTurn(() => builtin(args)));
}

/** Our overrides of built-in commands, but for those that the user has left out or overridden, then the user's. */
export function customCommands(
  options: BashOptions,
  { files, inTurn, search }: { files: Vfs; inTurn: InTurn; search: SearchOnHost },
): CustomCommand[] {
  const own = options.customCommands ?? [];
  const allowed: readonly string[] | undefined = options.commands;
  const ours = [...searchCommands(files, search), sqliteInTurn(inTurn)].filter(
    ({ name }) => (allowed?.includes(name) ?? true) && !own.some((command) => command.name === name),
  );
  return [...ours, ...own];
}
