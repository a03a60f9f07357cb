import { FsError } from "../../src/index.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { attempt, contentOf } from "./calls.ts";
import { PROMPT } from "./ledger.ts";
import { choosePolicy } from "./policy.ts";
import { type Actions, dawdle, write } from "./user.ts";

export const POLICY_ACTIONS = {
  /** A second handle of the same mount names another policy. */
  async configure({ machine, config, timeline, excuses }) {
    // It would begin a new workspace.
    if (timeline.deaths > 0) return;
    const policy = choosePolicy(machine.world.random, 0.4);
    const isGone = ({ code }: FsError) => timeline.deaths > 0 && (code === "EINVAL" || code === "ENODEV");
    const handle = await attempt(machine.mount({ ...config, ...policy }), isGone, ...excuses);
    return handle instanceof FsError ? handle : attempt(handle.close(), ...excuses);
  },

  async command(user) {
    const { fs, timeline, machine, excuses } = user;
    const { effects } = await write(user, async ({ effects }, id) => {
      const command = await workspaceOf(fs).openCommand(`${PROMPT}touch f${id}`);
      const result = await attempt(command.fs.writeFile(`/f${id}`, contentOf(`/f${id}`)), ...excuses);
      if (!(result instanceof FsError)) effects.push(`write /f${id}`);
      if (machine.world.random.chance(0.3)) await dawdle(user);
      await command.end(0);
    });
    const commit = timeline.commits.find((commit) => commit.effects.has(effects[0] as string));
    if (user.alone && commit?.labels.length === 0) machine.world.ledger.count("a command's text is left out");
  },
} satisfies Actions;
