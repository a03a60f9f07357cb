import type { Bytes } from "./raw-bytes.ts";

/** The streams of the command that is running. */
export interface Streams {
  readonly stdin: () => Bytes;
  /** stdin is `< file`, and not a pipe. */
  readonly isFile: boolean;
  /** stderr goes where stdout does. */
  readonly isMerged: boolean;
  stdout: Bytes;
  stderr: Bytes;
  /** What `/dev/zero` and its like give. */
  endless(path: string): Bytes;
}

export const STDIN = ["/dev/stdin", "/dev/fd/0"];
export const ENDLESS = ["/dev/zero", "/dev/urandom", "/dev/random"];

/** just-bash knows these devices only after `>`. As a command's operands they would be empty, and discard. */
export class Devices {
  streams: Streams | undefined;

  isInput(path: string): boolean {
    return this.streams !== undefined && path.startsWith("/dev/") && (STDIN.includes(path) || ENDLESS.includes(path));
  }

  read(path: string): Bytes | undefined {
    if (!this.isInput(path)) return undefined;
    return STDIN.includes(path) ? this.streams?.stdin() : this.streams?.endless(path);
  }

  /** Whether it took the data. */
  write(path: string, data: () => Bytes): boolean {
    const stream = path === "/dev/stdout" ? "stdout" : path === "/dev/stderr" ? "stderr" : undefined;
    if (!stream || !this.streams) return false;
    this.streams[stream] += data();
    return true;
  }
}
