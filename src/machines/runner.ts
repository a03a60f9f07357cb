import { join } from "node:path";
import type { Exit, Job, ShellSetup } from "../provider/contract.ts";
import type { Processes, ProcessSource, SpawnJob } from "../provider/processes.ts";
import { systemRuntime } from "../runtime.ts";
import { workspacePath } from "../vfs/host-paths.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { type OpenMount, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { isHomeFree, isHomeOf, nextHome } from "./checkout/home.ts";
import { diskFailure } from "./checkout-session.ts";
import { Coordinator, type Needs } from "./coordinator.ts";
import { FolderFiles } from "./folder-files.ts";
import { findInJournals, Journal, type Listed } from "./journal/journal.ts";
import { homesOf, JournalProcess } from "./journal-process.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { CommandRun } from "./run-command.ts";
import { checkRequest } from "./sandbox/request.ts";
import type { SandboxCommand } from "./sandbox/sandbox.ts";
import type { ProviderConfig } from "./sandbox/types.ts";
import { SpawnedRun } from "./spawned-run.ts";

type Stoppable = Pick<SandboxCommand, "stop">;

const RETRY_MS = 30_000;

/** For each coordinator, the commands that may have left something running, by the runner that started them. */
const leftovers = new WeakMap<Coordinator, Map<NativeRunner, Stoppable[]>>();

/** One shell's side of a real provider. Only its first command loads it. */
export class NativeRunner implements Processes {
  readonly #shell: ShellSetup;
  readonly #layout: Layout;
  readonly #needs: Needs;
  /** That of the last command. One that an idle close has ended has nothing left to do. */
  #coordinator: Coordinator | undefined;
  /** When a remote machine with work on it was last found stopped, out of reach, or another server's. */
  #missedAt = -Infinity;

  constructor(shell: ShellSetup, config: ProviderConfig) {
    this.#shell = shell;
    const attached = Object.fromEntries(shell.attachments.map(({ at, folder }) => [at, folder.identity]));
    this.#layout = layoutOf(config, shell.cwd, workspaceOf(shell.filesystem).policy.readonly, attached);
    const { cwd, attachments, options } = shell;
    const env = { ...options.bashOptions?.env, ...options.env };
    this.#needs = { config, cwd, attachments, env, own: (coordinator, run) => this.#own(coordinator, run) };
  }

  async run(job: Job): Promise<Exit> {
    // The command's batch keeps the mount open.
    const mount = await workspaceOf(job.command.fs).withMount((open) => open);
    const coordinator = Coordinator.of(mount, this.#layout);
    this.#coordinator = coordinator;
    const run = new CommandRun(job, mount, coordinator);
    const exit = await run.run(this.#needs);
    if (!coordinator.mayHaveGuests) leftovers.delete(coordinator);
    else if (run.process) this.#own(coordinator, run.process);
    return exit;
  }

  async spawn(job: SpawnJob): Promise<ProcessSource> {
    checkRequest({ command: job.text, env: job.env });
    const { filesystem } = this.#shell;
    return workspaceOf(filesystem).withMount(async (mount) => {
      const coordinator = Coordinator.of(mount, this.#layout);
      this.#coordinator = coordinator;
      try {
        await mount.context.read(() => {}, mount.readonly ? "recent" : "latest");
        const run = await coordinator.spawn({ ...job, cwd: workspacePath(job.cwd) }, mount, this.#needs);
        return new JournalProcess(run, filesystem, this.#layout, run.record.id === job.id ? job.text : undefined);
      } catch (error) {
        throw error === job.signal?.reason ? error : diskFailure(error, mount.closeHooks.checkoutRoot.path);
      }
    });
  }

  /** Takes over one of `homes`, in which an earlier server has left work, if that is of this kind and free. */
  async takeOver(mount: OpenMount, homes: string[]): Promise<void> {
    const coordinator = Coordinator.of(mount, this.#layout);
    const name = `${mount.key}.${this.#layout.variant}`;
    const own = homes.filter((path) => isHomeOf(name, path));
    if (own.length === 0 || coordinator.session) return;
    if (this.#layout.isRemote) return this.#takeOverRemote(coordinator, mount, own.find(isHomeFree));
    try {
      const free = own.find(isHomeFree);
      if (free) await mount.catchUp();
      // Also without one, since a command or a wait may be opening it just now.
      await coordinator.takeOver(mount, free, this.#needs);
    } catch (error) {
      throw diskFailure(error, mount.closeHooks.checkoutRoot.path);
    }
  }

  /** File tools go on without it, and do not wait for such a machine again soon. */
  async #takeOverRemote(coordinator: Coordinator, mount: OpenMount, home: string | undefined): Promise<void> {
    if (Math.abs(systemRuntime.now() - this.#missedAt) < RETRY_MS) return;
    await coordinator.takeOver(mount, home, this.#needs).catch((error) => mount.background.failed("process", error));
    if (!coordinator.session) this.#missedAt = systemRuntime.now();
  }

  async get(id: string): Promise<ProcessSource | undefined> {
    const { filesystem } = this.#shell;
    const [found] = withoutRepeats(findInJournals(await homesOf(filesystem, this.#layout), id));
    return found && new JournalProcess(found, filesystem, this.#layout);
  }

  async list(): Promise<ProcessSource[]> {
    const { filesystem } = this.#shell;
    const all = withoutRepeats((await homesOf(filesystem, this.#layout)).flatMap((home) => new Journal(home).list()));
    all.sort((a, b) => a.record.startedAt - b.record.startedAt);
    return all.map((listed) => new JournalProcess(listed, filesystem, this.#layout));
  }

  portUrl(port: number): Promise<string | undefined> {
    return workspaceOf(this.#shell.filesystem).withMount((mount) =>
      Coordinator.of(mount, this.#layout).session?.sandbox?.portUrl(port),
    );
  }

  #own(coordinator: Coordinator, started: Stoppable): void {
    const byRunner = leftovers.get(coordinator) ?? new Map<NativeRunner, Stoppable[]>();
    const own = byRunner.get(this) ?? [];
    own.push(started);
    leftovers.set(coordinator, byRunner.set(this, own));
  }

  /** Under a provider without walls: where the checkout has `path`, or will have it. */
  hostPath(path: string): Promise<string> {
    return workspaceOf(this.#shell.filesystem).withMount(async (mount) => {
      const { session } = Coordinator.of(mount, this.#layout);
      if (session) return join(session.checkout.root, path, ".");
      const { checkoutRoot } = mount.closeHooks;
      const home = nextHome(checkoutRoot, `${mount.key}.${this.#layout.variant}`);
      if (!this.#layout.isRemote) return join(home, "root", path, ".");
      return join(
        await (await import("./remote/shared-root.ts")).sharedRoot(checkoutRoot, home, this.#layout),
        path,
        ".",
      );
    });
  }

  /** On a read-only mount: the files that commands have as `/tmp`. */
  async privateTmp(fs: S3CachedFs): Promise<Vfs | undefined> {
    const session = await workspaceOf(fs).withMount((mount) => Coordinator.of(mount, this.#layout).session);
    const folder = this.#layout.readonly ? session?.site.privateTmp : undefined;
    return folder === undefined ? undefined : new FolderFiles(folder);
  }

  /** Stops what this shell has left running, and commits its writes. Other shells' processes go on. */
  async close({ detach }: { detach?: boolean }): Promise<void> {
    const coordinator = this.#coordinator;
    if (!coordinator) return;
    const byRunner = leftovers.get(coordinator);
    const own = byRunner?.get(this) ?? [];
    byRunner?.delete(this);
    for (const each of own) if (detach && each instanceof SpawnedRun) each.detach();
    await Promise.all(own.map((command) => command.stop()));
    await coordinator.saveLeftovers(!byRunner?.size);
  }
}

/** Several homes of this host may stand for one remote machine. The one that a server has knows best. */
function withoutRepeats(all: Listed[]): Listed[] {
  const groups = Map.groupBy(all, ({ record }) => record.id).values();
  return Array.from(
    groups,
    (same) => (same.length > 1 && same.find(({ entry }) => !isHomeFree(entry.home))) || (same[0] as Listed),
  );
}
