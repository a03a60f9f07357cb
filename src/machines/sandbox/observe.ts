import { randomUUID } from "node:crypto";
import { logCaught } from "../../debug.ts";
import { hostEnvOf, readRecord } from "../../host/sandbox-record.ts";
import { runningSandbox } from "../../host/stop-processes.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import { hostRoute, Reach } from "./reach.ts";

/** A line to the jobs of the sandbox in `folder`, which displaces no server. Undefined if none of this version answers. */
export async function observeSandbox(folder: string): Promise<{ peer: Peer; close(): void } | undefined> {
  const { VERSION: version } = await import("./supervisor-program.js");
  const record = readRecord(folder);
  if (record?.version !== version || !runningSandbox(folder)) return undefined;
  const reach = new Reach(
    hostRoute(record, hostEnvOf(record)),
    { role: "observe", version, session: randomUUID() },
    () => ({}),
  );
  const { connection } = reach;
  return reach.connect().then(() => ({ peer: connection, close: () => connection.end(undefined) }), logCaught);
}
