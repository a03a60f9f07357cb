import type { Command } from "commander";
import { scriptOf } from "../../provider/script-text.ts";
import { defineCommand } from "../define-command.ts";
import { type CommandOptions, declareCommandOptions, runOneCommand } from "../shell/one-command.ts";
import { declareProviderOptions, JUST_BASH, providerFor } from "../shell/provider.ts";

export const exec: Command = defineCommand<[string[]], CommandOptions>({
  name: "exec",
  summary: "run one shell command, passing on its stdin, output and exit code",
  examples: [
    "s3cfs exec 'grep -rn TODO src | head'",
    "s3cfs exec 'cat > logo.png' < logo.png",
    "s3cfs exec --at 12 -- ls -l 'my notes'",
    "s3cfs exec --provider bubblewrap 'git add -A && git commit -m Start'",
  ],
  declare: (command) =>
    declareProviderOptions(declareCommandOptions(command), JUST_BASH).argument(
      "<command...>",
      "one argument is a script; several, after --, are a command and its arguments",
    ),
  async run(session, options, words) {
    const script = words.length === 1 ? words.join() : scriptOf(words);
    await runOneCommand(session, options, { provider: await providerFor(options, JUST_BASH), script });
  },
});
