// A small server for the unit, the Dockerfile and the manifests beside it. Replace its route with your application.
//
//   BUCKET    holds the workspaces, under agents/
//   TOKEN     callers send it as `Authorization: Bearer …`
//   PROVIDER  optional: the provider and its options as JSON, such as {"type":"bubblewrap"}
//   PORT      default 8080
//
// POST /workspaces/NAME runs the request's body as a command, and answers with the result of `exec`.

import { createHash, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { S3CachedFsManager } from "s3-bun-cached-fs";
import { WorkspaceShell } from "s3-bun-cached-fs/shell";

const { BUCKET, TOKEN, PROVIDER, PORT = 8080 } = process.env;
if (!BUCKET || !TOKEN) throw new Error("set BUCKET and TOKEN");
const provider = PROVIDER ? JSON.parse(PROVIDER) : undefined;

const manager = new S3CachedFsManager({
  onError: (error, { workspace, task }) => console.error(`${workspace}: ${task}: ${error.message}`),
});
/** A promise of each workspace's shell. After `idleMs` its mount closes, and the next command opens it again. */
const shells = new Map();

async function open(name) {
  const filesystem = await manager.mount({
    bucket: BUCKET,
    prefix: `agents/${name}`,
    // Longer than a lease, so that a replica waits for another, or for one that has died.
    leaseWaitMs: 30_000,
    lease: "lazy",
    idleMs: 300_000,
    quota: { bytes: 2 ** 30, files: 100_000 },
  });
  return new WorkspaceShell({ filesystem, provider, output: { maxBytes: 50_000 } });
}

function shellOf(name) {
  if (!shells.has(name)) {
    const opening = open(name);
    shells.set(name, opening);
    opening.catch(() => shells.delete(name));
  }
  return shells.get(name);
}

const digest = (value) => createHash("sha256").update(value).digest();

async function answer(request) {
  if (request.url === "/healthz") return [200, {}];
  if (!timingSafeEqual(digest(request.headers.authorization ?? ""), digest(`Bearer ${TOKEN}`))) return [401, {}];
  // A name becomes part of a prefix, so it must not hold a slash.
  const name = /^\/workspaces\/([a-z0-9-]{1,64})$/.exec(request.url)?.[1];
  if (!name || request.method !== "POST") return [404, {}];
  const [command, shell] = await Promise.all([text(request), shellOf(name)]);
  return [200, await shell.exec(command, { timeoutMs: 120_000 })];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error) => [503, { error: error.message }]);
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
}).listen(PORT);

process.once("SIGTERM", async () => {
  server.close();
  // Running commands are aborted and committed. Spawned processes run on, for the next server to take over.
  await Promise.allSettled([...shells.values()].map(async (shell) => (await shell).close({ detach: true })));
  // This releases the leases, so that no other server has to wait.
  await manager.close();
  process.exit(0);
});
