import { logCaught } from "../../debug.ts";
import { asFailure } from "../../errors.ts";
import { isPathError } from "../../vfs/errors.ts";
import { type S3CachedFs, type Workspace, workspaceOf } from "../../workspace/index.ts";
import type { Surroundings } from "../interpreter.ts";
import { CommandStopped } from "../stopped.ts";
import { FileServer } from "./file-server.ts";
import { type Call, packError, type Reply } from "./protocol.ts";
import type { ServerFunctions } from "./server-functions.ts";

/**
 * Carries out an interpreter's calls in order. After a stop its questions are refused, while its orders still count:
 * they are writes that the script had made before it could know.
 */
export class CallQueue {
  readonly #fs: S3CachedFs;
  readonly #server: FileServer;
  readonly #surroundings: Surroundings;
  readonly #send: (reply: Reply) => void;
  #calls: Call[] = [];
  #working: Promise<void> | undefined;
  /** The question that the interpreter is waiting on. */
  #asked: Call | undefined;
  /** The tree as the interpreter knows it. */
  #known: ReturnType<Workspace["treeVersion"]>;
  #takesOrders = true;
  #isObeying = false;

  constructor(fs: S3CachedFs, surroundings: Surroundings, send: (reply: Reply) => void, functions?: ServerFunctions) {
    this.#fs = fs;
    this.#server = new FileServer(fs, surroundings, functions);
    this.#surroundings = surroundings;
    this.#send = send;
    surroundings.cancellation.onStop(() => this.#refuse());
  }

  add(call: Call): void {
    if (call[0] === "question") this.#asked = call;
    if (this.#surroundings.cancellation.isStopped) this.#refuse();
    this.#calls.push(call);
    this.#working ??= this.#work();
  }

  /** Waits for the orders that are left, unless the store hangs past a timeout or abort. */
  async close(): Promise<void> {
    this.#asked = undefined;
    const hasOrders = this.#isObeying || this.#calls.some(([, name]) => name === "write");
    if (hasOrders && this.#working) await this.#surroundings.cancellation.awaitStore(this.#working);
    this.#takesOrders = false;
    this.#server.close();
  }

  async #work(): Promise<void> {
    // Lets the rest of what has arrived join the queue.
    await undefined;
    for (let call = this.#calls.shift(); call; call = this.#calls.shift()) {
      if (call === this.#asked) await this.#answer(call);
      else if (call[0] === "order" && this.#takesOrders) await this.#obey(call);
    }
    this.#working = undefined;
  }

  async #answer(call: Call): Promise<void> {
    const before = workspaceOf(this.#fs).treeVersion();
    let error: Reply[2];
    let value: unknown;
    try {
      value = await this.#carryOut(call);
    } catch (thrown) {
      logCaught(thrown);
      error = packError(thrown);
      // The interpreter reports it too, but might be killed first.
      if (call === this.#asked && !isPathError(thrown) && !(thrown instanceof CommandStopped))
        this.#surroundings.fail(asFailure(thrown));
    }
    const stopped = this.#surroundings.cancellation.isStopped;
    if (call !== this.#asked) return;
    const now = workspaceOf(this.#fs).treeVersion();
    const known = this.#known;
    const keepsFolders = now && now.tree === known?.tree && now.folders === known.folders;
    const changed = !keepsFolders ? "folders" : now.edits === known.edits ? "nothing" : "entries";
    this.#known = before;
    this.#asked = undefined;
    this.#send([changed, stopped, error, value]);
  }

  async #obey(call: Call): Promise<void> {
    this.#isObeying = true;
    try {
      await this.#carryOut(call);
      if (call[1] === "write" && this.#known) this.#known.edits++;
    } catch (error) {
      logCaught(error);
      // The script has gone on as if it had been written.
      this.#takesOrders = false;
      this.#surroundings.fail(asFailure(error), true);
      this.#surroundings.cancellation.stop();
    }
    this.#isObeying = false;
  }

  #carryOut([, name, ...args]: Call): unknown {
    return Reflect.apply(this.#server[name as keyof FileServer], this.#server, args);
  }

  #refuse(): void {
    const call = this.#asked;
    // A logger still hears how the script ends.
    if (!call || call[1] === "tell") return;
    this.#asked = undefined;
    this.#send(["folders", true, call[1] === "poll" ? undefined : packError(new CommandStopped())]);
  }
}
