import { AsyncLocalStorage } from "node:async_hooks";
import { format, types } from "node:util";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { CommandStopped } from "../stopped.ts";
import { type Packed, packError, type RemoteMessage, type Thrown, unpackError } from "./protocol.ts";

type Callable = (...args: unknown[]) => unknown;
type InContext = <T>(work: () => T) => T;

/** No id is used twice in a process, so a message that outlives its command means nothing to the next. */
let lastId = 0;

/** How long the functions and signals in some value work: for one call, or for the whole command. */
class Loan {
  isOpen = true;
  readonly #endings: (() => void)[] = [];

  onEnd(task: () => void): void {
    this.#endings.push(task);
  }

  end(): void {
    this.isOpen = false;
    for (const task of this.#endings.splice(0)) task();
  }
}

/** The same promise. If nobody awaits it, its rejection is logged instead of ending the process. */
export function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(logCaught);
  return promise;
}

/** One end of the calls that the server and an interpreter make to each other's functions, for one command. */
export class RemoteCalls {
  /** A call may come from within just-bash, where much of the runtime is blocked. */
  readonly #outside: InContext = AsyncLocalStorage.snapshot();
  readonly #send: (message: RemoteMessage) => void;
  readonly #errorClasses: Record<string, unknown>;
  readonly #whole = new Loan();
  readonly #lent = new Map<number, Callable>();
  readonly #signals = new Map<number, AbortController>();
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown> & { loan: Loan }>();
  readonly #serving = new Set<Loan>();
  readonly #ownErrors = new Map<number, unknown>();
  readonly #otherErrors = new WeakMap<object, number>();

  /** An error from the other side gets the class that has its name in `errorClasses`. */
  constructor(send: (message: RemoteMessage) => void, errorClasses: Record<string, unknown> = {}) {
    this.#send = send;
    this.#errorClasses = errorClasses;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  get isServing(): boolean {
    return this.#serving.size > 0;
  }

  /** Its functions can be called until `close`, and run in the present async context. */
  lend(value: unknown): Packed {
    return this.#pack(value, this.#whole, AsyncLocalStorage.snapshot());
  }

  /** What the other side has lent. Each of its functions returns a promise. */
  borrow(packed: Packed): unknown {
    return this.#unpack(packed, this.#whole);
  }

  receive(message: RemoteMessage): void {
    if (!this.#whole.isOpen) return;
    const [kind, id] = message;
    if (kind === "call") handled(this.#serve(id, message[2], message[3]));
    else if (kind === "abort") this.#signals.get(id)?.abort();
    else {
      const call = this.#waiting.get(id);
      if (kind === "return") call?.resolve(this.#unpack(message[2], call.loan));
      else call?.reject(this.#unpackThrown(message[2]));
      this.#waiting.delete(id);
      call?.loan.end();
    }
  }

  /** Aborts the signals of the functions that still run. Nothing is sent from now on, and every call is refused. */
  close(): void {
    this.#whole.end();
    for (const { loan, reject } of this.#waiting.values()) {
      loan.end();
      reject(new CommandStopped());
    }
    this.#waiting.clear();
    for (const loan of this.#serving) loan.end();
  }

  #call(target: number, args: unknown[], borrowed: Loan): Promise<unknown> {
    const inCaller = AsyncLocalStorage.snapshot();
    return this.#outside(() => {
      const call = { ...Promise.withResolvers<unknown>(), loan: new Loan() };
      const id = ++lastId;
      try {
        if (!borrowed.isOpen || !this.#whole.isOpen) throw new CommandStopped();
        this.#waiting.set(id, call);
        this.#send(["call", id, target, this.#pack(args, call.loan, inCaller)]);
      } catch (error) {
        logCaught(error);
        this.#waiting.delete(id);
        call.loan.end();
        call.reject(error);
      }
      return handled(call.promise);
    });
  }

  async #serve(id: number, target: number, args: Packed): Promise<void> {
    const loan = new Loan();
    this.#serving.add(loan);
    try {
      const callable = this.#lent.get(target);
      if (!callable) throw new CommandStopped();
      const value = await callable(...(this.#unpack(args, loan) as unknown[]));
      if (loan.isOpen) this.#send(["return", id, this.#pack(value, loan, this.#outside)]);
    } catch (error) {
      if (loan.isOpen) this.#send(["throw", id, this.#packThrown(error)]);
      else logCaught(error);
    } finally {
      this.#serving.delete(loan);
      loan.end();
    }
  }

  #pack(value: unknown, loan: Loan, inContext: InContext): Packed {
    if (typeof value === "function") {
      const id = ++lastId;
      this.#lent.set(id, (...args) => inContext(() => value(...args)));
      loan.onEnd(() => this.#lent.delete(id));
      return ["function", id];
    }
    if (typeof value !== "object" || value === null) return value as Packed;
    const pack = (item: unknown): Packed => this.#pack(item, loan, inContext);
    if (Array.isArray(value)) return ["list", value.map(pack)];
    if (types.isUint8Array(value)) return ["bytes", value];
    if (ArrayBuffer.isView(value)) return ["bytes", new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
    if (types.isAnyArrayBuffer(value)) return ["bytes", new Uint8Array(value)];
    if (value instanceof Date) return ["date", value.getTime()];
    if (value instanceof URL) return value.href;
    if (value instanceof Headers) return ["headers", [...value]];
    if (value instanceof AbortSignal) {
      const id = ++lastId;
      const onAbort = (): void => this.#outside(() => this.#send(["abort", id]));
      value.addEventListener("abort", onAbort);
      loan.onEnd(() => value.removeEventListener("abort", onAbort));
      return ["signal", id, value.aborted];
    }
    return ["record", Object.entries(value).map(([key, item]) => [key, pack(item)])];
  }

  #unpack(packed: Packed, loan: Loan): unknown {
    if (!Array.isArray(packed)) return packed;
    switch (packed[0]) {
      case "list":
        return packed[1].map((item) => this.#unpack(item, loan));
      case "record":
        return Object.fromEntries(packed[1].map(([key, item]) => [key, this.#unpack(item, loan)]));
      case "bytes":
        // A copy, since it is a view of the whole message.
        return new Uint8Array(packed[1]);
      case "date":
        return new Date(packed[1]);
      case "headers":
        return new Headers(packed[1]);
      case "function":
        return (...args: unknown[]) => this.#call(packed[1], args, loan);
      case "signal":
        return packed[2] ? AbortSignal.abort() : this.#followSignal(packed[1], loan);
    }
  }

  /** As just-bash's own, it also aborts once the call is over. */
  #followSignal(id: number, loan: Loan): AbortSignal {
    const controller = new AbortController();
    this.#signals.set(id, controller);
    loan.onEnd(() => {
      this.#signals.delete(id);
      this.#outside(() => controller.abort());
    });
    return controller.signal;
  }

  #packThrown(error: unknown): Thrown {
    if (error instanceof FsError || error instanceof CommandStopped) return ["coded", packError(error)];
    const known = this.#otherErrors.get(error as object);
    if (known) return ["yours", known];
    const id = ++lastId;
    this.#ownErrors.set(id, error);
    const { name = "Error", message = error, code } = Object(error);
    return ["mine", id, format("%s", name), format("%s", message), typeof code === "string" ? code : undefined];
  }

  #unpackThrown(thrown: Thrown): unknown {
    if (thrown[0] === "coded") return unpackError(thrown[1]);
    if (thrown[0] === "yours") return this.#ownErrors.get(thrown[1]);
    const [, id, name, message, code] = thrown;
    const error = Object.assign(new Error(message), { name }, code && { code });
    const { prototype } = Object(this.#errorClasses[name]);
    if (prototype instanceof Error) Object.setPrototypeOf(error, prototype);
    this.#otherErrors.set(error, id);
    return error;
  }
}
