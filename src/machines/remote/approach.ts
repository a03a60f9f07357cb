import { createHmac, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Dialed } from "../../host/dial.ts";
import { greet, readGreeting } from "../../host/greeting.ts";
import type { Stamp } from "../../supervisor/protocol/checkout/stamp.ts";
import { JOB_ID } from "../../supervisor/protocol/jobs.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { Description } from "../../supervisor/protocol/remote.ts";
import { checked } from "../checkout/checks.ts";
import { Absent, type Caller, type Route } from "../sandbox/reach.ts";
import { VERSION } from "../sandbox/supervisor-program.js";
import { PREFIX, Unreachable, visit } from "./loader.ts";
import type { MachineSpec, Target, Transport } from "./types.ts";

/** Over a network: how long a command goes on without its server, and how long a stream may bring nothing. */
const FAR = { graceMs: 15_000, silenceMs: 60_000, compresses: true };
const NEAR = { graceMs: 2000 };
/** A machine may be on its way out just as a server comes. */
const TRIES = 8;
const STOP_MS = 30_000;
const ANSWER_MS = 120_000;

const PATH = v.pipe(v.string(), v.maxLength(4096), v.regex(/^\/[^\0]*$/));
const PATHS = v.pipe(v.array(PATH), v.maxLength(100_000));
const WHOLE = v.pipe(v.string(), v.regex(/^-?\d{1,30}$/));
export const ROOT_STAMP: v.GenericSchema<Description["stamp"]> = v.strictTuple([
  WHOLE,
  WHOLE,
  WHOLE,
  v.number(),
  v.number(),
]);
const DESCRIPTION: v.GenericSchema<Description> = v.object({
  prefix: PREFIX,
  boot: v.pipe(v.string(), v.regex(/^[\w -]{1,200}$/)),
  root: PATH,
  stamp: ROOT_STAMP,
  claim: v.object({
    reserved: PATHS,
    fixed: v.pipe(PATHS, v.maxLength(1000)),
    sealed: v.pipe(PATHS, v.maxLength(1000)),
  }),
  isDriven: v.boolean(),
  spawned: v.array(v.pipe(v.string(), v.regex(JOB_ID))),
});

/** What greets a supervisor over a route: a `Reach`, or a `Sandbox`. */
interface Visitor {
  connect(): Promise<void>;
  readonly refusal: unknown;
}

/** A running machine, and the way to its supervisor. */
export interface Way {
  /** The latest: a machine is reached anew for each stream. */
  transport: Transport;
  route: Route;
  /** The supervisor's. */
  prefix: string;
}

/**
 * Connects a visitor to the supervisor of `target`, starting that if need be. Only with `starts: "any"` is a checkout made,
 * or a supervisor replaced that is of another version or does not answer.
 */
export async function approach<V extends Visitor>(
  target: Target,
  starts: MachineSpec["starts"],
  makeVisitor: (way: Way) => V,
): Promise<{ visitor: V; way: Way } | "gone" | "stopped"> {
  const driver = await target.provider.load();
  let failure: unknown = new FsError("EIO", `the ${target.options.type} machine keeps ending as it is reached`);
  for (
    let tries = 1, unreached = 0;
    tries <= TRIES;
    await sleep(50 * 2 ** tries++, undefined, { signal: target.signal })
  ) {
    const transport = await driver.reach({ ...target, starts });
    if (!transport || transport === "stopped") return transport ?? "gone";
    const first = await visit(transport, target, starts === "any" ? "create" : "open").catch((error) => {
      // A machine of our own making may have ended just now.
      if (!(error instanceof Unreachable && transport.halt) || ++unreached > 2) throw error;
      failure = error;
      return logCaught(error);
    });
    // A pod that has no checkout yet is another server's, and this look has made none.
    if (first === "absent" && !transport.isEphemeral) await transport.release?.().catch(logCaught);
    if (first === "absent") return "gone";
    if (typeof first !== "object") continue;

    const way: Way = {
      transport,
      prefix: first.prefix,
      route: routeTo(target, first, transport, (next) => Object.assign(way, { transport: next })),
    };
    const visitor = makeVisitor(way);
    try {
      await visitor.connect();
      return { visitor, way };
    } catch (error) {
      const { refusal } = visitor;
      const isReplaced = refusal === "version" || refusal === "silence";
      if (refusal === "tenure" || (isReplaced && starts !== "any")) throw error;
      logCaught(error);
      failure = error;
      if (refusal === "version") await askToStop(transport, target);
      if (isReplaced) await visit(transport, target, "end", first.prefix);
    }
  }
  throw failure;
}

export function callerFor(role: Caller["role"], terms: Pick<Caller, "tenure" | "yields"> = {}): Caller {
  return { role, version: VERSION, session: randomUUID(), ...terms };
}

export function stampFrom([ino, ctimeNs, mtimeNs, size, mode]: Description["stamp"]): Stamp {
  return { ino: BigInt(ino), ctimeNs: BigInt(ctimeNs), mtimeNs: BigInt(mtimeNs), size, mode };
}

export async function describe(peer: Peer): Promise<Description> {
  return checked(DESCRIPTION, await inTime(peer.call("machine.describe")));
}

/** Machine rule 1: a supervisor that still answers pings may leave any other request open. */
export function inTime<T>(answer: Promise<T>): Promise<T> {
  const late = Promise.withResolvers<never>();
  const timer = setTimeout(() => late.reject(new FsError("EIO", "the machine's supervisor did not answer")), ANSWER_MS);
  return Promise.race([answer, late.promise]).finally(() => clearTimeout(timer));
}

/** From the store's identity of the workspace, so that every server has the same, and none has to keep it. */
export function seedOf({ key }: Target, prefix: string): string {
  return createHmac("sha256", key).update(`seed ${prefix}`).digest("hex");
}

function routeTo(
  target: Target,
  first: Dialed & Pick<Way, "prefix">,
  { isNear }: Transport,
  onReached: (next: Transport) => void,
): Route {
  let unused: Dialed | undefined = first;
  return {
    type: target.options.type,
    terms: isNear ? NEAR : FAR,
    mayRetry: () => true,
    async dial() {
      const dialed = unused;
      unused = undefined;
      if (dialed) return dialed;
      const transport = await (await target.provider.load()).reach({ ...target, signal: undefined, starts: "none" });
      if (typeof transport !== "object") throw new Absent();
      onReached(transport);
      const next = await visit(transport, target, "resume");
      if (typeof next !== "object") throw new Absent();
      if (next.prefix === first.prefix) return next;
      // Another supervisor has taken the first one's place.
      next.stream.destroy();
      throw new Absent();
    },
  };
}

/** Its guests get SIGTERM first. */
async function askToStop(transport: Transport, target: Target): Promise<void> {
  const dialed = await visit(transport, target, "resume");
  if (typeof dialed !== "object") return;
  const answer = readGreeting(dialed.stream, STOP_MS);
  greet(dialed.stream, { role: "stop" });
  await answer;
  dialed.stream.destroy();
}
