import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught, logging, quietly } from "../../debug.ts";
import { asFailure, FsError } from "../../errors.ts";
import { lastWords } from "../../host/dial.ts";
import { ACCESS, Folder } from "../../host/folder.ts";
import { isLiving } from "../../host/process-identity.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import { relay } from "../connect.ts";
import { READY, ROLE_VARIABLE } from "../protocol/launch.ts";
import { type Arrival, SAYS, START_VARIABLE, type Visit } from "../protocol/remote.ts";
import { isRetired } from "./keep.ts";
import { type Places, placesOf, readHolder, SOCKET } from "./places.ts";
import { clearDeadHolder, readSettled } from "./settle.ts";

/** For a supervisor that is starting to listen, or one that is ending to go. */
const CHANGE_MS = 10_000;

/** A stream to the supervisor that holds the checkout. */
interface Reached {
  socket: Socket;
  prefix: string;
}

/** One stream from a server: says what came of `visit`, and then relays to the supervisor if that is wanted. */
export async function receive(visit: Visit): Promise<void> {
  const outcome = await arrive(visit).catch(logging(refusal));
  const isReached = typeof outcome === "object" && "socket" in outcome;
  writeSync(1, `\n${SAYS}${JSON.stringify(isReached ? { ready: outcome.prefix } : outcome)}\n`);
  if (isReached) await relay(outcome.socket, visit.text);
}

export function refusal(error: unknown): Arrival {
  const { reason, cure } = asFailure(error);
  return { reason, cure };
}

async function arrive(visit: Visit): Promise<Reached | Arrival> {
  const { purpose } = visit;
  const places = placesOf(visit);
  const programs = process.cwd();
  if (purpose === "end" || purpose === "destroy") return end(places, visit);
  for (const deadline = performance.now() + CHANGE_MS; performance.now() < deadline; await sleep(20)) {
    if (purpose !== "resume" && visit.isEphemeral && isRetired(places)) return "leaving";
    const isMade = readSettled(places, visit) !== undefined;
    const reached = await dial(places).catch(logCaught);
    if (reached) return reached;
    const holder = await clearDeadHolder(places);
    if (purpose === "resume" || (purpose === "open" && !isMade)) return "absent";
    const failure = holder ? undefined : await startSupervisor(programs, visit);
    if (failure) return failure;
    const started = await dial(places).catch(logCaught);
    if (started) return started;
  }
  // A guest has removed its socket.
  return purpose === "create" ? end(places, { ...visit, prefix: undefined }).then(() => "leaving") : "leaving";
}

/** Undefined for a supervisor that is ending: it gives up the checkout before its socket closes. */
async function dial(places: Places): Promise<Reached | undefined> {
  process.chdir(places.home);
  const socket = connect(SOCKET).on("error", logCaught);
  await once(socket, "connect");
  const holder = readHolder(places);
  if (holder) return { socket, prefix: holder.prefix };
  socket.destroy();
  return undefined;
}

/** Resolves once it listens or has found another in its place, or else to what went wrong. */
async function startSupervisor(programs: string, { cgroups }: Visit): Promise<Arrival | undefined> {
  const [program = "", ...args] = (process.env[START_VARIABLE] as string).split(" ");
  const { join = [], freezer, counters } = cgroups ?? {};
  const last = Math.max(2, ...join, freezer?.state ?? 0, freezer?.events ?? 0, ...Object.values(counters ?? {}));
  const inherited = Array.from({ length: last - 2 }, (_, n) => n + 3);
  const env = { ...process.env, [ROLE_VARIABLE]: "settle" };
  const child = spawn(program, args, {
    cwd: programs,
    env,
    detached: true,
    stdio: ["ignore", "pipe", "pipe", ...inherited],
  });
  if (!child.stdout || !child.stderr) throw new FsError("EIO", "the supervisor did not start");
  const complaint = lastWords(child.stderr);
  const said = Promise.withResolvers<string>();
  child.stdout.setEncoding("utf8").once("data", said.resolve);
  child.once("error", said.reject).once("close", (code) => said.resolve(code === 0 ? READY : ""));
  const line = await said.promise;
  if (line.startsWith(READY)) return undefined;
  return quietly(() => JSON.parse(line) as Arrival) ?? { reason: `its supervisor ended: ${await complaint()}` };
}

async function end(places: Places, visit: Visit): Promise<Arrival> {
  const holder = readHolder(places);
  if (holder && (visit.prefix ?? holder.prefix) === holder.prefix && isLiving(holder.process)) {
    quietly(() => process.kill(holder.process.pid, "SIGKILL"));
    for (let ms = 0; ms < CHANGE_MS && isLiving(holder.process); ms += 10) await sleep(10);
  }
  await clearDeadHolder(places);
  if (visit.purpose === "destroy" && visit.isShared && existsSync(places.home)) {
    const parent = new Folder(`${dirname(places.home)}/.`, ACCESS.write);
    await removeTree(parent, basename(places.home), new Pacer()).finally(() => parent.close());
  }
  return "done";
}
