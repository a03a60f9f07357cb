import { posix } from "node:path";

const UNTIDY = /^(?!\/)|\/\.{0,2}(?:\/|$)/;

/** As in just-bash's own filesystems, `..` is taken from the text, before any symlink is followed. */
export function resolvePath(base: string, path: string): string {
  const joined = path.startsWith("/") ? path : `${base}/${path}`;
  return UNTIDY.test(joined) ? posix.resolve("/", joined) : joined;
}
