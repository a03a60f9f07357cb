import assert from "node:assert/strict";
import type { FsError } from "../../src/index.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { writeWholeFile } from "../../src/workspace/io/writing.ts";
import { attempt, contentOf } from "./calls.ts";
import { type Actions, dawdle, write } from "./user.ts";

export const BACKGROUND_ACTIONS = {
  /** It leaves the lease free, so writers change places far more often. A save that `confirm` vouches for is acknowledged. */
  save: (user) =>
    write(user, ({ effects }, id) =>
      workspaceOf(user.fs).withMount(async (mount) => {
        let isApplied = false;
        const saving = mount.inBatch({ background: true }, async (context) => {
          effects.push(`write /f${id}`);
          await writeWholeFile(context, `/f${id}`, Buffer.from(contentOf(`/f${id}`)), {
            mode: 0o644,
            exclusive: false,
          });
          isApplied = true;
          if (user.machine.world.random.chance(0.3)) await dawdle(user);
        });
        await saving.catch(async (error) => {
          if (!isApplied) throw error;
          await dawdle(user);
          await mount.confirm().catch(() => Promise.reject(error));
        });
      }),
    ),

  async service({ fs, machine, timeline, excuses }) {
    const { random } = machine.world;
    const name = random.pick(["web", "db"]);
    const process = `${machine.name} ${random.between(1, 1e9)}`;
    const service = random.chance(0.8) ? { name, provider: "local", command: "serve", cwd: "/", process } : undefined;
    const isForbidden = ({ message }: FsError) => message.includes("history.commands");
    const setting = workspaceOf(fs).withMount((mount) => mount.setService(name, service));
    const result = await attempt(setting, isForbidden, ...excuses);
    if (result === true && service)
      assert(timeline.registered.has(process), `the service ${process} is not in the log`);
    return result;
  },
} satisfies Actions;
