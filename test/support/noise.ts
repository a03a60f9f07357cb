import { createCipheriv, hash } from "node:crypto";

/** Bytes that do not compress, and are the same for the same `seed`. Where a file is cut depends on them. */
export function noise(seed: string | number, length: number): Buffer {
  const key = hash("sha256", String(seed), "buffer");
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}
