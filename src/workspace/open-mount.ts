import { Batch } from "../log/batch.ts";
import type { Label } from "../log/format/record.ts";
import type { Log } from "../log/log.ts";
import { backendKey, call, type Handle } from "./backend.ts";
import { CallContext } from "./call-context.ts";
import type { Companions } from "./companions.ts";
import { type Authorship, commitsAfter } from "./history/records.ts";
import { Mirror } from "./mirror.ts";

/** An open mount as its companions have it. It outlives the handle and the call that it came from. */
export class OpenMount {
  /** That of the call, which is a command's batch if the handle is. */
  readonly context: CallContext;
  readonly companions: Companions;
  /** The host's folders that hold this or other workspaces' data. */
  readonly privateFolders: string[];
  /** Keeps the mount from going idle until the returned function is called. A close does not wait for that. */
  readonly keepOpen: () => () => void;

  private constructor(fs: Handle, context: CallContext) {
    const backend = fs[backendKey]();
    this.context = context;
    this.companions = backend.companions;
    this.privateFolders = backend.privateFolders;
    this.keepOpen = backend.keepOpen;
  }

  /** The mount stays open while `work` runs. */
  static use<T>(fs: Handle, work: (mount: OpenMount) => T | Promise<T>): Promise<T> {
    return call(fs[backendKey](), (context) => work(new OpenMount(fs, context)));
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

  /** Runs `work` in a batch of its own, also while the mount is closing. Resolves to its revision, once that is durable. */
  async inBatch(label: Label, work: (context: CallContext) => Promise<void>): Promise<number> {
    const log = this.#log;
    const batch = await log.read("latest", () => new Batch(log));
    batch.suggestLabel(label);
    let ended: Promise<number>;
    try {
      await work(new CallContext(log, this.context.policy, batch));
    } finally {
      ended = batch.end(label.exitCode, label.process);
      await ended;
    }
    return ended;
  }
}

/** What is stored at or directly under `paths`, as far as that can be told without waiting. */
export function storedAt(fs: Handle, paths: string[]): string[] {
  const tree = fs[backendKey]().current()?.log.view.namespace.tree;
  return paths.flatMap((path) => {
    const inode = tree?.lookup(path);
    if (!tree || !inode) return [];
    return inode.type === "directory" ? tree.list(inode).map(({ name }) => `${path}/${name}`) : [path];
  });
}
