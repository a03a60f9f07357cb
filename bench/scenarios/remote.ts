import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { type S3CachedFs, S3CachedFsManager } from "../../src/index.ts";
import { type Provider, WorkspaceShell } from "../../src/shell/index.ts";
import { provideBubblewrap } from "../../test/support/bubblewrap.ts";
import { tempDir } from "../../test/support/temp.ts";
import { type Entrant, race, wanted } from "../measure.ts";
import { copyPackages } from "../package-tree.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";

const LINK_MS = 30;
const QUICK = { rounds: 21, budgetMs: 8000 };
const SLOW = { rounds: 3, budgetMs: 60_000 };
const RATES = { "1 Gbit/s": 125_000, "100 Mbit/s": 12_500 };

async function startLink(port: number, bytesPerMs: number) {
  const child = spawn("node", [join(import.meta.dirname, "../link.ts"), `${port}`, `${LINK_MS}`, `${bytesPerMs}`]);
  const lines = createInterface({ input: child.stdout });
  const read = async (): Promise<number> => Number((await once(lines, "line"))[0]);
  const own = await read();
  return {
    args: ["-p", `${own}`, "-o", `HostKeyAlias=[127.0.0.1]:${port}`],
    carried(): Promise<number> {
      child.stdin.write("\n");
      return read();
    },
    close: () => child.stdin.end(),
  };
}

async function run(shell: WorkspaceShell, script: string): Promise<string> {
  const { exitCode, stdout, stderr } = await shell.exec(script);
  if (exitCode !== 0) throw new Error(`${script} gave ${exitCode}: ${stderr}`);
  return stdout;
}

function mount(prefix: string, cacheRoot = tempDir()): Promise<S3CachedFs> {
  return new S3CachedFsManager({ cacheRoot, checkoutRoot: tempDir(), checkoutBytes: Infinity }).mount({
    ...settings().bucket,
    prefix,
    leaseMs: 600_000,
  });
}

async function shellOn(provider: Provider, filesystem?: S3CachedFs): Promise<WorkspaceShell> {
  return new WorkspaceShell({ filesystem: filesystem ?? (await mount(randomUUID())), provider });
}

const COMMANDS: Record<string, (round: number) => string> = {
  "a command that changes nothing": () => "true",
  "a command that writes a small file": (round) => `echo ${round} >small-${round}`,
};

/** The provider ssh, to OpenSSH's server behind a link with latency. It needs root, as the tests' server does. */
export async function* remote(): AsyncIterable<Row> {
  provideBubblewrap();
  const sshd = await (await import("../../test/remote/sshd.ts")).startSshd();
  const links = await Promise.all(
    Object.entries(RATES).map(async ([rate, bytes]) => ({ rate, ...(await startLink(sshd.port, bytes)) })),
  );
  const argsOf = (link: { args: string[] }): string[] => [...link.args, ...sshd.provider.sshArgs];
  const providerOn = (link: { args: string[] }, folder = randomUUID()) => ({
    ...sshd.provider,
    sshArgs: argsOf(link),
    folder,
  });
  const [fast] = links as [(typeof links)[0]];
  try {
    const echo = spawn("ssh", [...argsOf(fast), "build", "cat"]);
    const link: Entrant = {
      run: async () => void (await Promise.all([once(echo.stdout, "data"), echo.stdin.write(".")])),
    };
    const [far, near] = [await shellOn(providerOn(fast)), await shellOn("bubblewrap")];
    for (const [command, script] of Object.entries(COMMANDS)) {
      const work = `${command}, over ssh at ${LINK_MS} ms`;
      if (!wanted(work)) continue;
      const entrant = (shell: WorkspaceShell): Entrant => ({
        run: async (round) => void (await run(shell, script(round))),
      });
      const timings = await race(work, { ours: entrant(far), bubblewrap: entrant(near), link }, QUICK);
      const value = (medianOf(timings, "ours") - medianOf(timings, "bubblewrap")) / medianOf(timings, "link");
      yield { work, timings, figures: [{ name: "trips more than locally", value, unit: "", atMost: 1.5 }] };
    }
    echo.stdin.end();
    await Promise.all([far.close(), near.close()]);

    const tree = join(tempDir(), "tree");
    const { bytes } = copyPackages(tree, 1);
    const filesystem = await mount(randomUUID());
    await filesystem.importFrom({ directory: tree });
    for (const each of links) {
      const work = `20,000 files reach a new machine, over ssh at ${LINK_MS} ms and ${each.rate}`;
      if (!wanted(work)) continue;
      let shell: WorkspaceShell;
      const sync = (): Promise<unknown> => promisify(execFile)("sync");
      const ours: Entrant = {
        async before() {
          shell = await shellOn(providerOn(each), filesystem);
          await sync();
        },
        run: async () => void (await run(shell, "true")),
        after: () => shell.close(),
      };
      const pipeline = 'tar --zstd -C "$0" -cf - . | ssh "$@" build \'cd "$(mktemp -d -p .)" && tar --zstd -xf -\'';
      const tar: Entrant = {
        before: sync,
        run: async () => void (await promisify(execFile)("sh", ["-c", pipeline, tree, ...argsOf(each)])),
      };
      const timings = await race(work, { ours, "tar over ssh": tar }, SLOW);
      const value = medianOf(timings, "ours") / medianOf(timings, "tar over ssh");
      yield { work, timings, figures: [{ name: "of tar --zstd", value, unit: "×", atMost: 1.5 }] };
    }

    const work = `a machine that is one file behind, of 20,000, over ssh at ${LINK_MS} ms`;
    if (wanted(work)) {
      const provider = providerOn(fast);
      let [shell, carried] = [await shellOn(provider, filesystem), 0];
      await run(shell, "true");
      const ours: Entrant = {
        async before(round) {
          await shell.close();
          await filesystem.writeFile("/workspace/behind", `${round}`);
          shell = await shellOn(provider, filesystem);
          carried = await fast.carried();
        },
        run: () => run(shell, "cat behind"),
        async after() {
          carried = (await fast.carried()) - carried;
        },
      };
      const timings = await race(work, { ours }, SLOW);
      await shell.close();
      const figures = [
        { name: "on the link", value: carried / 1000, unit: "kB" },
        { name: "of the tree", value: (100 * carried) / bytes, unit: "%", atMost: 1 },
      ];
      yield { work, timings, figures };
    }
  } finally {
    for (const each of links) each.close();
    await sshd.stop();
  }
}

/** QEMU emulates the processor here, so this says what the provider costs at worst, and nothing of KVM. */
export async function* microvm(): AsyncIterable<Row> {
  provideBubblewrap();
  const { provider } = (await import("../../test/vm/microvm.ts")).emulatedMicrovm();
  const start = "a new microVM and its first command, emulated (TCG), without KVM";
  const anew = (kind: Provider): Entrant => {
    let shell: WorkspaceShell;
    return {
      async before() {
        shell = await shellOn(kind);
      },
      run: () => run(shell, "true"),
      after: () => shell.close(),
    };
  };
  if (wanted(start))
    yield {
      work: start,
      timings: await race(
        start,
        { ours: anew(provider), bubblewrap: anew("bubblewrap") },
        { rounds: 2, budgetMs: 60_000 },
      ),
      figures: [],
    };
  const [far, near] = [await shellOn(provider), await shellOn("bubblewrap")];
  for (const [command, script] of Object.entries(COMMANDS)) {
    const work = `${command}, in an emulated microVM`;
    const entrant = (shell: WorkspaceShell): Entrant => ({ run: (round) => run(shell, script(round)) });
    if (!wanted(work)) continue;
    await run(far, "true");
    yield { work, timings: await race(work, { ours: entrant(far), bubblewrap: entrant(near) }, QUICK), figures: [] };
  }
  await Promise.all([far.close(), near.close()]);
}
