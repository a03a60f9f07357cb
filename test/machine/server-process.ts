// A server that does what each line of its input asks, and prints the answers and all that `onError` is told.
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { S3CachedFsManager } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";

const config = JSON.parse(process.argv[2] as string);
const say = (message: object) => writeSync(1, `${JSON.stringify(message)}\n`);
const manager = new S3CachedFsManager({ ...config.manager, onError: ({ message }) => say({ told: message }) });
const filesystem = await manager.mount(config.mount);
const shell = new WorkspaceShell({ filesystem, provider: config.provider });

const calls = {
  async exec(script) {
    const { exitCode, stderr } = await shell.exec(script);
    return { exitCode, stderr };
  },
  append: (path, text) => filesystem.appendFile(path, text),
  /** Unless it runs already. */
  async keepRunning(command, service) {
    for (const process of service ? [] : await shell.listProcesses()) {
      if (process.command === command && (await process.status()).state === "running") return;
    }
    await shell.spawn(command, { service });
  },
  close: () => manager.close(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, call, args } = JSON.parse(line);
  calls[call](...args.map((arg) => arg ?? undefined)).then(
    (result) => say({ id, result }),
    (error) => say({ id, error: error.stack, code: error.code }),
  );
}
process.exit(1);
