import { inspect } from "node:util";
import { FsError } from "../errors.ts";
import { anything, check, optionsOf, rule } from "../options.ts";
import { checkPath, isWithin } from "../paths.ts";
import { isHandle, type S3CachedFs, type SharedFolder, workspaceOf } from "../workspace/index.ts";
import { SYSTEM_ROOTS } from "./devices.ts";
import { resolvePath } from "./resolve-path.ts";

export type AttachOption = Record<string, S3CachedFs | { filesystem: S3CachedFs; path: string }>;

export interface Attachment {
  at: string;
  folder: SharedFolder;
}

const DEFAULT_FOLDER = "/workspace";
const MOST_ATTACHMENTS = 64;
/** Commands must be able to write there. */
const WRITABLE = ["/tmp", "/home/user"];

const SOURCE = optionsOf({
  filesystem: anything,
  path: rule("an absolute path", (path) => typeof path === "string" && path.startsWith("/")),
});

/** Sorted by `at`. Throws for a place that cannot take one, which includes the provider's `reserved` paths. Does no I/O. */
export function attachmentsOf(attach: AttachOption = {}, reserved: readonly string[] = SYSTEM_ROOTS): Attachment[] {
  const all = Object.entries(attach).map(([given, source]): Attachment => {
    if (!given.startsWith("/")) throw refusal(given, "it is no absolute path");
    checkPath(given);
    if (!isHandle(source) && !(source instanceof Promise)) check<unknown>(SOURCE, source, `attach[${inspect(given)}]`);
    const { filesystem, path = DEFAULT_FOLDER } = isHandle(source)
      ? { filesystem: source }
      : (source as { filesystem: unknown; path?: string });
    if (!isHandle(filesystem))
      throw refusal(given, "it takes an S3CachedFs or { filesystem, path }, and not a promise of one");
    checkPath(path);
    return {
      at: resolvePath("/", given),
      folder: workspaceOf(filesystem as S3CachedFs).sharedFolder(resolvePath("/", path)),
    };
  });
  if (all.length > MOST_ATTACHMENTS)
    throw new FsError("EINVAL", `a shell takes at most ${MOST_ATTACHMENTS} attached folders`);
  for (const one of all) {
    const { at } = one;
    if (at === "/") throw refusal(at, "it would hide the whole workspace");
    const other = all.find((each) => each !== one && isWithin(at, each.at));
    if (other) throw refusal(at, `another is attached at '${other.at}'`);
    const system =
      reserved.find((path) => isWithin(at, path) || isWithin(path, at)) ?? WRITABLE.find((path) => isWithin(path, at));
    if (system) throw refusal(at, `commands need '${system}' as it is`);
  }
  return all.sort((a, b) => (a.at < b.at ? -1 : 1));
}

/** For `describe()`. */
export function describeAttachments(attachments: Attachment[]): string {
  const places = attachments.map(({ at }) => at).join(", ");
  return places && ` Shared and read-only: ${places}.`;
}

function refusal(at: string, reason: string): FsError {
  return new FsError("EINVAL", `cannot attach a folder at ${inspect(at)}: ${reason}`);
}
