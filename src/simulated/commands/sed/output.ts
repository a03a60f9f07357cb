import { type Bytes, toBuffer } from "../../workarounds/raw-bytes.ts";

/** What is on its way to stdout or to a file. */
export class Output {
  #pending: Bytes = "";
  /** The last line had no end, and gets one if anything follows. */
  #isUnended = false;
  readonly #end: Bytes;
  readonly #send: (bytes: Buffer) => unknown;

  constructor(end: Bytes, send: (bytes: Buffer) => unknown) {
    this.#end = end;
    this.#send = send;
  }

  get pendingBytes(): number {
    return this.#pending.length;
  }

  line(text: Bytes, isEnded = true): void {
    this.write(text);
    if (isEnded) this.#pending += this.#end;
    else this.#isUnended = true;
  }

  write(text: Bytes): void {
    if (this.#isUnended) this.#pending += this.#end;
    this.#isUnended = false;
    this.#pending += text;
  }

  /** Adds bytes that come from elsewhere, and so do not end this output's last line. */
  insert(text: Bytes): void {
    this.#pending += text;
  }

  async flush(): Promise<void> {
    if (this.#pending === "") return;
    const bytes = toBuffer(this.#pending);
    this.#pending = "";
    await this.#send(bytes);
  }
}
