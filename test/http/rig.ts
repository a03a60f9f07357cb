import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { getRequestListener } from "@hono/node-server";
import { onTestFinished } from "vitest";
import { start } from "../cli/s3cfs.ts";
import { packed } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

const { unpacked } = await packed();
const entry = (name: string) => import(pathToFileURL(join(unpacked, `dist/${name}.js`)).href);

export const { S3CachedFsManager } = await entry("index");
export const { WorkspaceShell } = await entry("shell");
export const { workspaceHandler } = await entry("http");

/** A manager of the packed package, as if on a machine of its own. */
export function machine(config = {}) {
  const manager = new S3CachedFsManager({ cacheRoot: tempDir(), checkoutRoot: tempDir(), ...config });
  onTestFinished(() => manager.close());
  return manager;
}

export function mount(config: object = { directory: tempDir() }) {
  return machine().mount(config);
}

/** One commit. Names start at /workspace, and null removes. */
export async function commit(fs, files: object, options: object = {}): Promise<number> {
  await fs.batch(async (fs) => {
    for (const [name, data] of Object.entries(files)) {
      const path = `/workspace/${name}`;
      await fs.mkdir(path.slice(0, path.lastIndexOf("/")), { recursive: true });
      await (data === null ? fs.rm(path, { recursive: true }) : fs.writeFile(path, data));
    }
  }, options);
  return fs.revision;
}

/** Serves a handler on loopback with the runtime's usual server, and resolves to its origin. */
export async function serve(handler: (request: Request) => Promise<Response> | Response): Promise<string> {
  if (process.versions.bun) {
    const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: handler });
    onTestFinished(() => server.stop(true));
    return server.url.origin;
  }
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Starts `s3cfs ui`, and waits for its first line. */
export async function startUi(args: string[], options = {}) {
  const child = start(["ui", ...args], options);
  let stderr = "";
  child.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  const ended = once(child, "close").then(([code]) => ({ code, stderr }));
  const failed = ended.then(({ stderr }) => Promise.reject(new Error(stderr)));
  failed.catch(() => {});
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), failed]);
  return { url: url as string, child, ended };
}
