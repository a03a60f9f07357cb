import { expect, onTestFinished } from "vitest";
import type { Packed } from "../../support/packed.ts";
import { importEntry } from "../../support/released.ts";
import { tempDir } from "../../support/temp.ts";

/** Longer than any test, so that a lease that is not released is noticed. */
export const leaseMs = 600_000;

/** A build's library, as one test uses it. Every option that the test passes must be known to the build. */
export async function rig(build: Packed) {
  const library = await importEntry(build);
  const warnings: string[] = [];
  const note = ({ message }: Error) => void warnings.push(message);
  process.on("warning", note);
  onTestFinished(() => {
    process.off("warning", note);
    expect(warnings.filter((message) => /option/i.test(message))).toEqual([]);
  });

  /** A manager with a cache of its own, as on another machine. */
  const machine = (config = {}) => {
    const manager = new library.S3CachedFsManager({ cacheRoot: tempDir(), ...config });
    onTestFinished(() => manager.close());
    return manager;
  };
  const directory = tempDir();
  const mount = (config = {}) => machine().mount({ directory, leaseMs, ...config });
  return { ...library, directory, machine, mount };
}

/** The error code of a call, whether it throws or rejects. */
export async function codeOf(call: () => unknown): Promise<string> {
  try {
    await call();
    return "no error";
  } catch (error) {
    return error.code;
  }
}

/** A custom backend with no more than the released `ObjectStore` asks for. */
export function memoryStore() {
  const objects = new Map();
  let writes = 0;
  return {
    async get(key, { range } = {}) {
      const found = objects.get(key);
      if (!found) return undefined;
      return { ...found, body: found.body.slice(range?.start, range && range.end + 1), now: new Date() };
    },
    async put(key, body, { ifAbsent, ifMatch } = {}) {
      if (ifAbsent && objects.has(key)) return { stored: false };
      if (ifMatch !== undefined && objects.get(key)?.etag !== ifMatch) return { stored: false };
      const etag = String(++writes);
      objects.set(key, { body: new Uint8Array(body), etag, modified: new Date() });
      return { stored: true, etag };
    },
    async list(prefix, { after = "" } = {}) {
      const keys = [...objects.keys()].filter((key) => key.startsWith(prefix) && key > after).sort();
      const listed = keys.slice(0, 3).map((key) => {
        const { body, etag, modified } = objects.get(key);
        return { key, size: body.length, etag, modified };
      });
      return { objects: listed, more: keys.length > listed.length, now: new Date() };
    },
    async delete(keys) {
      for (const key of keys) objects.delete(key);
    },
  };
}
