import { inspect } from "node:util";
import { FsError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

export function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

export function parentPath(path: string): string {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** `path`, which starts with a slash, as seen from outside the folder `top`. */
export function under(top: string, path: string): string {
  return path === "/" ? top : top === "/" ? path : top + path;
}

/** Whether `path` is `folder` or lies under it. */
export function isWithin(path: string, folder: string): boolean {
  return folder === "/" || path === folder || path.startsWith(`${folder}/`);
}

export function exceeds(text: string, bytes: number): boolean {
  return text.length * 3 > bytes && Buffer.byteLength(text) > bytes;
}

/** Refuses text that could not be stored as it is. */
export function checkText(text: unknown, what: string): asserts text is string {
  const fault =
    typeof text !== "string"
      ? "is not a string"
      : text.includes("\0")
        ? "contains a NUL character"
        : text.isWellFormed()
          ? undefined
          : "contains a lone surrogate, which UTF-8 cannot hold";
  if (fault) throw new FsError("EINVAL", `${what} ${inspect(text, { maxStringLength: 200, depth: 0 })} ${fault}`);
}

export function checkPath(path: unknown): asserts path is string {
  checkText(path, "the path");
  if (path !== "" && !path.startsWith("/")) {
    throw new FsError("EINVAL", `the path '${path}' is not absolute; start it with '/'`, { path });
  }
}

export function isName(name: string): boolean {
  return name !== "" && name !== "." && name !== ".." && !name.includes("\0") && !exceeds(name, LIMITS.nameBytes);
}
