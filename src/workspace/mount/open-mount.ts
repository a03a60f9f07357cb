import type { FsError } from "../../errors.ts";
import type { BackgroundFailures } from "../../storage/log/background-failures.ts";
import { Batch, type BatchLabel } from "../../storage/log/batch.ts";
import type { StoredService } from "../../storage/log/format/record.ts";
import { closedError, type Log } from "../../storage/log/log.ts";
import { type Authorship, commitsAfter } from "../history/records.ts";
import { Mirror } from "../io/mirror.ts";
import { call, type HandleBackend } from "./backend.ts";
import { CallContext } from "./call-context.ts";
import type { CloseHooks } from "./close-hooks.ts";
import { servicesOf, setService } from "./services.ts";

/** An open mount as its close hooks have it. It outlives the handle and the call that it came from. */
export class OpenMount {
  /** That of the call, which is a command's batch if the handle is. */
  readonly context: CallContext;
  readonly closeHooks: CloseHooks;
  /** The host's folders that hold this or other workspaces' data. */
  readonly privateFolders: string[];
  /** Keeps the mount from going idle until the returned function is called. A close does not wait for that. */
  readonly keepOpen: () => () => void;
  /** Those of its batches that did not end well, until `confirm` has told what became of them. */
  readonly #failed = new Set<Batch>();
  #toldLoss: FsError | undefined;

  constructor(backend: HandleBackend, context: CallContext) {
    this.context = context;
    this.closeHooks = backend.closeHooks;
    this.privateFolders = backend.privateFolders;
    this.keepOpen = backend.keepOpen;
    this.#toldLoss = context.log.toldLoss;
  }

  /** Takes the failures that no call can report. */
  get background(): BackgroundFailures {
    return this.#log.store.background;
  }

  get readonly(): boolean {
    return this.context.policy().readonly;
  }

  /** As `Mirror` has it. */
  get key(): string {
    return this.#log.view.keySpace.scope;
  }

  get revision(): number {
    return this.#log.present.position.revision;
  }

  /** The latest, whoever has it, as far as the log has been read. */
  get tenure(): number {
    return this.#log.present.position.tenure;
  }

  /** That of the latest tenure, if this manager made it. */
  get ownClaim(): string | undefined {
    const { claim } = this.#log.present.position;
    return claim && this.isOwnClaim(claim) ? claim : undefined;
  }

  isOwnClaim(claim: string): boolean {
    return this.#log.isOwnClaim(claim);
  }

  commitsAfter(revision: number, which?: "retained"): Promise<Authorship[] | undefined> {
    return commitsAfter(this.#log, revision, which);
  }

  get #log(): Log {
    return this.context.log;
  }

  mirror(onChange: ConstructorParameters<typeof Mirror>[1], folder?: string): Mirror {
    return new Mirror(this.#log, onChange, folder);
  }

  async takeLease(): Promise<void> {
    if (!this.readonly) await this.context.withTenure("run", "/", () => {});
  }

  watchView(listener: () => void): () => void {
    return this.#log.watchView(listener);
  }

  /** Resolves once the mount shows no write that has been dropped, which seldom takes a request. */
  async settle(): Promise<void> {
    await this.#log.read("settled", () => {});
  }

  /** Reads the log, unless a live lease shows that nothing can be new. */
  async catchUp(): Promise<void> {
    await this.#log.read("latest", () => {});
  }

  /**
   * Resolves once all that was wanted durable is so, with no request if it is. It rejects for as long as the store does
   * not answer, and once if another writer has taken over meanwhile, since what was unconfirmed is then gone for good.
   */
  async confirm(): Promise<void> {
    const log = this.#log;
    if (log.isClosed) throw closedError();
    const failed = [...this.#failed];
    await log.settle();
    for (const batch of failed) this.#failed.delete(batch);
    const loss = log.loss === this.#toldLoss ? failed.map((batch) => batch.loss).find(Boolean) : log.loss;
    this.#toldLoss = log.toldLoss = log.loss;
    if (loss) throw loss;
  }

  /** Sorted by name, as far as the log has been read. */
  services(): StoredService[] {
    return servicesOf(this.#log);
  }

  /**
   * Stores a service or drops it, durably, also while the mount is closing. With `ifProcess` it changes nothing, and
   * gives false, unless the stored one names that process. Only a change takes the lease.
   */
  setService(name: string, service: StoredService | undefined, options?: { ifProcess?: string }): Promise<boolean> {
    return setService(new CallContext(this.#log, this.context.policy), name, service, options?.ifProcess);
  }

  /**
   * Runs `work` in a batch of its own, also while the mount is closing. Resolves to its revision, once that is durable.
   * One that is the `background`'s leaves the lease as it found it.
   */
  async inBatch(label: BatchLabel, work: (context: CallContext) => Promise<void>): Promise<number> {
    const log = this.#log;
    const batch = await log.read("latest", () => new Batch(log, label.background ? "background" : "call"));
    batch.suggestLabel(label);
    let ended: Promise<number>;
    try {
      await work(new CallContext(log, this.context.policy, batch));
    } finally {
      ended = batch.end(label.exitCode, label.process);
      await ended.catch((error) => {
        this.#failed.add(batch);
        throw error;
      });
    }
    return ended;
  }
}

export function withMount<T>(backend: HandleBackend, work: (mount: OpenMount) => T | Promise<T>): Promise<T> {
  return call(backend, (context) => work(new OpenMount(backend, context)));
}

/** What is stored at or directly under `paths`, as far as that can be told without waiting. */
export function storedAt(backend: HandleBackend, paths: string[]): string[] {
  const tree = backend.current()?.log.view.namespace.tree;
  return paths.flatMap((path) => {
    const inode = tree?.lookup(path);
    if (!tree || !inode) return [];
    return inode.type === "directory" ? tree.list(inode).map(({ name }) => `${path}/${name}`) : [path];
  });
}
