import type { Command, ExecResult, ResolvedCommandContext } from "just-bash";

type Builtin = (args: string[]) => Promise<ExecResult>;

/** A command that takes the place of one of just-bash's, and may call it. */
export function wrapBuiltin(
  name: string,
  run: (args: string[], builtin: Builtin, context: ResolvedCommandContext) => Promise<ExecResult>,
): Command {
  return {
    name,
    async execute(args, context) {
      const { origCommand } = context;
      if (!origCommand) throw new Error("this version of just-bash is too old; upgrade it");
      return run(args, origCommand, context);
    },
  };
}
