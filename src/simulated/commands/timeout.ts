import type { Tool } from "./call.ts";

/** just-bash's `timeout` runs its command without the variables that the script has exported. */
export const timeout: Tool = {
  name: "timeout",
  async run(call) {
    const { exec, exportedEnv, cwd } = call.context;
    const env = { ...exportedEnv, PWD: cwd };
    call.adopt(
      await call.builtin(call.args, { exec: exec && ((script, options) => exec(script, { ...options, env })) }),
    );
  },
};
