import { open } from "node:fs/promises";
import type { Socket } from "node:net";
import { endianness } from "node:os";
import { logCaught } from "../debug.ts";

// TCP carries no credentials, but Linux lists each socket with its owner. The lists are long on a busy host, so they
// are read on the thread pool, once for all the connections that are waiting, and only until those are found.

/** A list that changes while it is read can skip a line. */
const READINGS = 3;
const LINE = /^ *\d+: (\S+ \S+) \S+ \S+ \S+ \S+ +(\d+) +\S+ (\d+)/gm;
/** In tcp6 it goes before an IPv4 address. */
const MAPPED = hex([0, 0, 0, 0]).repeat(2) + hex([0, 0, 255, 255]);

let lastReading: Promise<unknown> = Promise.resolve();
let next: { wanted: Set<string>; owners: Promise<Map<string, number>> } | undefined;

/** Whether this process's user made a connection that was accepted on 127.0.0.1. True where the system cannot tell. */
export async function isOwnUser(socket: Socket): Promise<boolean> {
  if (process.platform !== "linux") return true;
  const ends = `${endpoint(socket.remoteAddress, socket.remotePort)} ${endpoint("127.0.0.1", socket.localPort)}`;
  for (let reading = 0; reading < READINGS && !socket.destroyed; reading++) {
    const owner = await ownerOf(ends);
    if (owner !== undefined) return owner === process.geteuid?.();
  }
  return false;
}

/** Whether the system lists this process's own listener on 127.0.0.1 with its user. gVisor on a host's network may not. */
export async function showsOwners(port: number): Promise<boolean> {
  const ends = `${endpoint("127.0.0.1", port)} ${endpoint("0.0.0.0", 0)}`;
  for (let reading = 0; reading < READINGS && process.platform === "linux"; reading++) {
    if ((await ownerOf(ends)) === process.geteuid?.()) return true;
  }
  return false;
}

async function ownerOf(ends: string): Promise<number | undefined> {
  if (!next) {
    const wanted = new Set<string>();
    const owners = lastReading.then(async () => {
      next = undefined;
      const found = new Map<string, number>();
      for (const list of ["tcp", "tcp6"])
        if (found.size < wanted.size) await search(list, wanted, found).catch(logCaught);
      return found;
    });
    lastReading = owners;
    next = { wanted, owners };
  }
  next.wanted.add(ends);
  return (await next.owners).get(ends);
}

async function search(list: string, wanted: Set<string>, found: Map<string, number>): Promise<void> {
  const file = await open(`/proc/self/net/${list}`);
  try {
    const bytes = Buffer.allocUnsafe(64 * 1024);
    for (let rest = ""; found.size < wanted.size; ) {
      const { bytesRead } = await file.read(bytes, 0, bytes.length, null);
      if (bytesRead === 0) return;
      const text = rest + bytes.toString("latin1", 0, bytesRead);
      const end = text.lastIndexOf("\n") + 1;
      rest = text.slice(end);
      for (const [, addresses = "", uid, inode] of text.slice(0, end).matchAll(LINE)) {
        const ends = list === "tcp" ? addresses : addresses.replaceAll(MAPPED, "");
        // A socket that its process has closed is shown as root's, whoever made it.
        if (wanted.has(ends) && (uid !== "0" || inode !== "0")) found.set(ends, Number(uid));
      }
    }
  } finally {
    await file.close();
  }
}

function endpoint(address = "", port = 0): string {
  return `${hex(address.split(".").map(Number))}:${port.toString(16).toUpperCase().padStart(4, "0")}`;
}

/** Four bytes, as the kernel prints a word. */
function hex(bytes: number[]): string {
  return Buffer.from(endianness() === "LE" ? bytes.toReversed() : bytes)
    .toString("hex")
    .toUpperCase();
}
