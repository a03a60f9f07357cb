import { METHODS } from "node:http";
import type { Duplex } from "node:stream";
import { quietly } from "../../../../debug.ts";
import { HEAD_BYTES } from "../../../../host/proxy/requests.ts";

/** `tls` is TLS that may carry HTTP/1. */
export type Protocol = "tls" | "http" | "other";

const HANDSHAKE = 0x16;
const ALPN = 16;

/**
 * Tells from the guest's first bytes what a tunnel carries, and puts them back. It is `other` as soon as the far end
 * speaks first, as with SMTP, or either end closes.
 */
export function sniff(guest: Duplex, far: Duplex | undefined): Promise<Protocol> {
  return new Promise((resolve) => {
    let seen = Buffer.alloc(0);
    const settle = (protocol: Protocol): void => {
      guest.off("readable", read).off("end", giveUp).off("close", giveUp);
      far?.off("readable", giveUp).off("close", giveUp);
      if (seen.length > 0 && guest.readableEnded) far?.write(seen);
      else if (seen.length > 0) guest.unshift(seen);
      // A stream can flow again only a tick after its last `readable` listener has gone.
      process.nextTick(resolve, protocol);
    };
    const giveUp = (): void => settle("other");
    const read = (): void => {
      for (let bytes = guest.read(); bytes; bytes = guest.read()) {
        seen = Buffer.concat([seen, bytes]);
        const protocol = seen[0] === HANDSHAKE ? judgeTls(seen) : judgeText(seen);
        if (protocol) return void settle(protocol);
      }
    };
    guest.on("readable", read).on("end", giveUp).on("close", giveUp);
    far?.on("readable", giveUp).on("close", giveUp);
    if (!guest.readable || far?.readable === false) giveUp();
  });
}

/** Undefined until enough has come. */
function judgeText(bytes: Buffer): Protocol | undefined {
  const start = bytes.toString("latin1", 0, 16);
  if (!METHODS.some((method) => `${method} `.startsWith(start.slice(0, method.length + 1)))) return "other";
  const end = bytes.indexOf("\n");
  if (end === -1) return bytes.length > HEAD_BYTES ? "other" : undefined;
  return /^\S+ \S+ HTTP\/1\.[01]\r?$/.test(bytes.toString("latin1", 0, end)) ? "http" : "other";
}

function judgeTls(bytes: Buffer): Protocol | undefined {
  if ((bytes[1] ?? 3) !== 3) return "other";
  if (bytes.length < 5 || bytes.length < 5 + bytes.readUInt16BE(3)) return undefined;
  const offered = quietly(() => offeredProtocols(bytes));
  return !offered || offered.includes("http/1.1") ? "tls" : "other";
}

/** The ALPN extension of a ClientHello, if it has one. Throws if that is cut short. */
function offeredProtocols(record: Buffer): Buffer | undefined {
  // Past the heads, the version and the random bytes; then the session, the ciphers and the compression methods.
  let at = 5 + 4 + 2 + 32;
  for (const lengthBytes of [1, 2, 1]) at += lengthBytes + record.readUIntBE(at, lengthBytes);
  const end = at + 2 + record.readUInt16BE(at);
  for (at += 2; at < end; at += 4 + record.readUInt16BE(at + 2)) {
    if (record.readUInt16BE(at) === ALPN) return record.subarray(at + 4, at + 4 + record.readUInt16BE(at + 2));
  }
  return undefined;
}
