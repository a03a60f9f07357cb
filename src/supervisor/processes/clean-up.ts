import { quietly } from "../../debug.ts";
import type { SupervisorConfig } from "../config.ts";
import { thaw } from "./freezer.ts";
import { Pauser } from "./pauser.ts";
import { sendToAll } from "./send-signal.ts";
import { Signaller } from "./signaller.ts";
import { Tracer } from "./tracer.ts";

/** Kills the guests that a dead supervisor has left, also if it left them paused. Only what bears its prefix counts. */
export async function cleanUp({ prefix, cgroups }: Pick<SupervisorConfig, "prefix" | "cgroups">): Promise<void> {
  const tracer = new Tracer({ prefix, confined: false }, { isHeir: true });
  const freezer = cgroups?.freezer;
  if (freezer) {
    // In this order, so that none of them runs again.
    sendToAll(tracer.look().guests, "SIGKILL");
    quietly(() => thaw(freezer));
  }
  await new Signaller(tracer, new Pauser(tracer, undefined)).kill(() => true);
}
