// The program that runs inside a sandbox. scripts/build-supervisor.js makes one file of it.

import "./polyfill.ts";
import { readFileSync, writeSync } from "node:fs";
import { connect } from "node:net";
import { isMainThread } from "node:worker_threads";
import { logCaught, logging } from "../debug.ts";
import { serveStats } from "./checkout/stat-thread.ts";
import { relay } from "./connect.ts";
import { Daemon } from "./daemon.ts";
import { cleanUp } from "./processes/jobs.ts";
import {
  KEPT,
  LAUNCH_FILE,
  type Launch,
  PROCESS_NAME,
  READY,
  ROLE_VARIABLE,
  RUNTIME_VARIABLES,
} from "./protocol/launch.ts";
import { VISIT_VARIABLE, type Visit } from "./protocol/remote.ts";
import { RemoteMachine } from "./remote/machine.ts";
import { receive, refusal } from "./remote/visit.ts";

async function main(): Promise<void> {
  const role = process.env[ROLE_VARIABLE];
  process.title = PROCESS_NAME;
  // Node would open its inspector's port.
  if (!process.versions.bun) process.on("SIGUSR1", () => {});
  const visit: Visit | undefined =
    role === "visit" || role === "settle" ? JSON.parse(process.env[VISIT_VARIABLE] ?? "") : undefined;
  // The supervisor that it may start needs the runtime's variables too.
  if (visit && role === "visit") return receive(visit);
  restoreVariables();
  if (visit) return serveRemotely(visit);
  const launch: Launch = JSON.parse(readFileSync(LAUNCH_FILE, "utf8"));
  // Inside a sandbox, these can only be a guest's.
  if (launch.config.confined) for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) process.on(signal, () => {});
  if (role === "connect") return relay(connect(launch.socket), launch.text);
  if (role === "clean") return cleanUp(launch.config);
  await serve(new Daemon(launch));
}

async function serve(daemon: Daemon): Promise<void> {
  // A request that has failed unheard must not cost every process of the workspace.
  process.on("unhandledRejection", logCaught);
  await daemon.listen();
  writeSync(1, `${READY}\n`);
  await daemon.ended;
}

async function serveRemotely(visit: Visit): Promise<void> {
  const machine = await RemoteMachine.take(visit).catch(
    logging((error) => void writeSync(1, JSON.stringify(refusal(error)))),
  );
  if (!machine) return;
  await serve(new Daemon(machine.launch, machine));
  machine.close();
}

/** Leaves the machine's own variables, from which those of guests start. */
function restoreVariables(): void {
  for (const name of Object.keys(RUNTIME_VARIABLES)) {
    const kept = process.env[KEPT + name];
    if (kept) process.env[name] = kept;
    else delete process.env[name];
    delete process.env[KEPT + name];
  }
  for (const name of [ROLE_VARIABLE, "PWD", "OLDPWD", "SHLVL", "_"]) delete process.env[name];
}

if (isMainThread) {
  main().then(
    () => process.exit(0),
    (error) => {
      logCaught(error);
      writeSync(2, `${error.reason ?? error.message}\n`);
      process.exit(1);
    },
  );
} else serveStats();
