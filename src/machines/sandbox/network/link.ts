import { Duplex } from "node:stream";
import type { FifoWriter } from "../../../host/fifo.ts";

// Many TCP connections on one pair of pipes, between the host and a relay (scripts/relay.ts). A frame is a letter, a
// connection's number, a length and that many bytes; each number takes four. The host's connections are even.
//
//   O  open: from the host with a port, from the relay for the proxy     A  the port has accepted
//   D  data      E  no more data      C  closed                          W  room for so many more bytes

/** Neither side sends more of one connection than this before it hears that there is room. */
export const WINDOW_BYTES: number = 256 * 1024;
export const FRAME_BYTES: number = 64 * 1024;
const HEADER_BYTES = 9;
/** The far end is a guest, so these bound what it can make the server hold. */
const GUEST_CONNECTIONS = 256;
const QUEUED_FRAMES = 50_000;

type Kind = "O" | "A" | "D" | "E" | "C" | "W";
type Send = (kind: Kind, body?: Uint8Array | number) => Promise<void>;

/** The host's end. Whatever breaks the protocol closes it. */
export class Link {
  readonly #writer: FifoWriter;
  readonly #onGuestConnection: ((connection: Duplex) => void) | undefined;
  readonly #connections = new Map<number, Connection>();
  #unread: Buffer = Buffer.alloc(0);
  #written: Promise<void> = Promise.resolve();
  #queued = 0;
  #guestConnections = 0;
  #lastId = 0;
  closed = false;

  constructor(writer: FifoWriter, onGuestConnection?: (connection: Duplex) => void) {
    this.#writer = writer;
    this.#onGuestConnection = onGuestConnection;
  }

  /** To that port of the guest's loopback. Undefined if nothing listens there. */
  async connect(port: number): Promise<Duplex | undefined> {
    if (this.closed) return undefined;
    this.#lastId = (this.#lastId + 2) % 2 ** 32;
    const connection = this.#add(this.#lastId);
    void this.#send("O", this.#lastId, port);
    return (await connection.accepted.promise) ? connection : undefined;
  }

  /** What the relay has written. */
  take(bytes: Uint8Array): void {
    let rest = Buffer.concat([this.#unread, bytes]);
    while (!this.closed && rest.length >= HEADER_BYTES) {
      const end = HEADER_BYTES + rest.readUInt32BE(5);
      if (end > HEADER_BYTES + FRAME_BYTES) this.close();
      if (end > rest.length) break;
      const body = Buffer.from(rest.subarray(HEADER_BYTES, end));
      if (!this.#obey(rest.toString("latin1", 0, 1), rest.readUInt32BE(1), body)) this.close();
      rest = rest.subarray(end);
    }
    this.#unread = this.closed ? Buffer.alloc(0) : rest;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.#writer.close();
    for (const connection of this.#connections.values()) connection.obey("C", Buffer.alloc(0));
  }

  #obey(kind: string, id: number, body: Buffer): boolean {
    if (kind !== "O") return "ADECW".includes(kind) && (this.#connections.get(id)?.obey(kind, body) ?? true);
    if (!this.#onGuestConnection || id % 2 === 0 || this.#connections.has(id)) return false;
    if (this.#guestConnections >= GUEST_CONNECTIONS) {
      void this.#send("C", id);
      return true;
    }
    this.#guestConnections++;
    this.#onGuestConnection(this.#add(id).once("close", () => this.#guestConnections--));
    return true;
  }

  #add(id: number): Connection {
    const connection = new Connection((kind, body) => this.#send(kind, id, body));
    this.#connections.set(id, connection);
    return connection.once("close", () => this.#connections.delete(id));
  }

  #send(kind: Kind, id: number, body: Uint8Array | number = new Uint8Array()): Promise<void> {
    if (this.#queued >= QUEUED_FRAMES) this.close();
    if (this.closed) return Promise.resolve();
    const frame = Buffer.allocUnsafe(HEADER_BYTES + (typeof body === "number" ? 4 : body.length));
    frame.write(kind);
    frame.writeUInt32BE(id, 1);
    frame.writeUInt32BE(frame.length - HEADER_BYTES, 5);
    if (typeof body === "number") frame.writeUInt32BE(body, HEADER_BYTES);
    else frame.set(body, HEADER_BYTES);
    this.#queued++;
    this.#written = this.#written.then(async () => {
      if (!this.closed && !(await this.#writer.write(frame))) this.close();
      this.#queued--;
    });
    return this.#written;
  }
}

class Connection extends Duplex {
  readonly accepted: PromiseWithResolvers<boolean> = Promise.withResolvers();
  readonly #send: Send;
  #far: "open" | "ended" | "closed" = "open";
  #room = WINDOW_BYTES;
  #onRoom: (() => void) | undefined;
  /** Received since the relay was last given room. */
  #owed = 0;

  constructor(send: Send) {
    super();
    this.#send = send;
  }

  /** False for a frame that the relay had no right to send. */
  obey(kind: string, body: Buffer): boolean {
    if (this.destroyed || this.#far === "closed") return true;
    if (kind === "A") this.accepted.resolve(true);
    if (kind === "W") {
      if (body.length !== 4) return false;
      this.#room += body.readUInt32BE();
    }
    if (kind === "D" || kind === "E") {
      this.#owed += body.length;
      if (this.#far !== "open" || this.#owed > WINDOW_BYTES) return false;
      if (kind === "E") this.#far = "ended";
      this.push(kind === "D" ? body : null);
    }
    if (kind === "C") {
      this.accepted.resolve(false);
      // What came before an orderly end is still delivered.
      const isDraining = this.#far === "ended" && !this.readableEnded;
      this.#far = "closed";
      if (isDraining) this.once("end", () => this.destroy());
      else this.destroy();
    }
    this.#onRoom?.();
    return true;
  }

  override _read(): void {
    if (this.#owed < WINDOW_BYTES / 4) return;
    void this.#send("W", this.#owed);
    this.#owed = 0;
  }

  override async _write(bytes: Buffer, _: string, done: () => void): Promise<void> {
    for (let at = 0; at < bytes.length && this.#far !== "closed"; ) {
      const part = bytes.subarray(at, at + Math.min(this.#room, FRAME_BYTES));
      this.#room -= part.length;
      at += part.length;
      if (part.length > 0) await this.#send("D", part);
      else await new Promise<void>((resolve) => (this.#onRoom = resolve));
    }
    done();
  }

  override _final(done: () => void): void {
    void this.#send("E").then(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (this.#far !== "closed") void this.#send("C");
    this.#far = "closed";
    this.#onRoom?.();
    done(error);
  }
}
