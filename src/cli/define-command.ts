import { isDeepStrictEqual } from "node:util";
import { Command } from "commander";
import { logCaught } from "../debug.ts";
import type { Location } from "./arguments.ts";
import { UsageError } from "./failures.ts";
import { type GlobalOptions, Session } from "./session.ts";

interface Definition<Arguments extends unknown[], Options> {
  name: string;
  summary: string;
  examples: string[];
  /** For a command that names its place by an argument, which `--workspace` must then not contradict. */
  place?(...args: Arguments): Location | undefined;
  /** Adds arguments and options. */
  declare?(command: Command): void;
  run(session: Session, options: Options, ...args: Arguments): Promise<void>;
}

export function defineCommand<Arguments extends unknown[] = [], Options = object>(
  definition: Definition<Arguments, Options>,
): Command {
  const command = new Command(definition.name).description(definition.summary);
  definition.declare?.(command);
  return command.addHelpText("after", examples(definition.examples)).action(async () => {
    const args = command.processedArgs as Arguments;
    const options = command.optsWithGlobals<GlobalOptions>();
    const place = definition.place?.(...args) ?? options.workspace;
    if (
      command.getOptionValueSourceWithGlobals("workspace") === "cli" &&
      !isDeepStrictEqual(place, options.workspace)
    ) {
      throw new UsageError(`${definition.name} takes its place as an argument, so --workspace would be ignored`);
    }
    const session = new Session(options);
    try {
      await definition.run(session, command.opts() as Options, ...args);
    } catch (error) {
      // The first failure is the one to report; closing on a store that is down would only repeat it.
      await session.manager.close().catch(logCaught);
      throw error;
    }
    await session.manager.close();
  });
}

export function examples(lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}
