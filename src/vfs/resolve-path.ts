import { posix } from "node:path";

const UNTIDY = /^(?!\/)|\/\.{0,2}(?:\/|$)/;

/** As in just-bash's own filesystems, `..` is taken from the text, before any symlink is followed. */
export function resolvePath(base: string, path: string): string {
  const joined = path.startsWith("/") ? path : `${base}/${path}`;
  return UNTIDY.test(joined) ? posix.resolve("/", joined) : joined;
}

/** The `.` and `..` at the start of a name. */
const CLIMB = /^(?:\.\.?(?:\/+|$))+/;

/**
 * `name` as an absolute path that still means what it spells: a `..` after a name, a last `/` or `/.`, and the empty name
 * are left for the filesystem to resolve. `base` must hold no symlink, since a `..` at the start is taken from its text:
 * just-bash's commands climb that way until the path stays the same.
 */
export function joinPath(base: string, name: string): string {
  if (name === "") return name;
  const climb = name.startsWith(".") ? CLIMB.exec(name)?.[0] : undefined;
  if (climb === name) return resolvePath(base, name);
  const joined = name.startsWith("/")
    ? name
    : `${climb ? resolvePath(base, climb) : base}/${name.slice(climb?.length)}`;
  return UNTIDY.test(joined) ? `/${joined}`.replace(/\/(?:\.?\/)+/g, "/") : joined;
}

/** For code that was written for just-bash, and expects a tidy path. Only a `..` after a name is left in it. */
export function joinPathLeniently(base: string, name: string): string {
  const joined = joinPath(base, name || ".");
  return /\/\.\.(?:\/|$)/.test(joined) ? joined : resolvePath("/", joined);
}
