import { join } from "node:path";
import { logCaught } from "../../debug.ts";
import type { Description } from "../../supervisor/protocol/remote.ts";
import type { Backing } from "../sandbox/backing.ts";
import type { Caller } from "../sandbox/reach.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { approach, describe, inTime, seedOf, type Way } from "./approach.ts";
import { visit } from "./loader.ts";
import type { MachineSpec, Target, Transport } from "./types.ts";

export interface Driven {
  sandbox: Sandbox;
  description: Description;
  way: Way;
}

interface Hooks {
  /** Whether the machine may be let go at a stop. */
  isIdle(): boolean;
  recorded(id: string): Promise<void>;
}

/** Becomes the driver of a remote machine's supervisor. `serve` must follow, or `detach`. */
export async function drive(
  target: Target,
  starts: MachineSpec["starts"],
  caller: () => Caller,
  workspace: string,
  hooks: Hooks,
): Promise<Driven | "gone" | "stopped"> {
  // The supervisor says it, once it has been greeted.
  const known = { root: "/" };
  const found = await approach(
    target,
    starts,
    (way) => new Sandbox(backingOf(target, way, caller(), workspace, known, hooks)),
  );
  if (typeof found === "string") return found;
  const { visitor: sandbox, way } = found;
  try {
    const [description] = await Promise.all([describe(sandbox.peer), way.transport.admit?.(sandbox.peer)]);
    known.root = description.root;
    return { sandbox, description, way };
  } catch (error) {
    // It may hold work, which the next try finds.
    await sandbox.detach().catch(logCaught);
    throw error;
  }
}

function backingOf(
  target: Target,
  way: Way,
  caller: Caller,
  workspace: string,
  known: { root: string },
  hooks: Hooks,
): Backing {
  const { id, options, home } = target;
  const pathOf = (path: string): string => join(known.root, `.${path}`, ".");
  const endSupervisor = (transport: Transport): Promise<unknown> => visit(transport, target, "end", way.prefix);
  let isRetired = false;
  return {
    id: way.prefix,
    spec: { id, options, root: "/", readonly: false, binds: [], hidden: [], folder: home, shared: home },
    plan: {
      start: [],
      shared: home,
      proxied: way.transport.proxied,
      get env() {
        return { TMPDIR: pathOf("/tmp") };
      },
    },
    seeds: { workspace, sandbox: seedOf(target, way.prefix) },
    route: way.route,
    caller,
    pathOf,
    recorded: hooks.recorded,
    async retire(peer) {
      if (!hooks.isIdle()) return;
      // A supervisor that another server has taken meanwhile gives no answer, and its machine is not ours to let go.
      isRetired = (await inTime(peer.call("machine.retire")).catch(logCaught)) === true;
    },
    async end(how) {
      const { transport } = way;
      if (isRetired) await transport.release?.();
      else if (how === "forced") await (transport.halt?.() ?? endSupervisor(transport)).catch(logCaught);
      // Its disk is kept. One that was lost may be another server's by now, and otherwise ends its commands by itself.
      else if (how === "deaf") await endSupervisor(transport).catch(logCaught);
    },
  };
}
