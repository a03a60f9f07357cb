import * as v from "valibot";
import { FsError } from "../errors.ts";
import { aFunction, anObject, aString, check, checkSurplus, flag, optionsOf, rule } from "../options.ts";
import type { WorkspaceShell } from "../shell/shell.ts";
import { isHandle, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { Refusal, refuse } from "./responses.ts";
import { respond } from "./routes.ts";
import type { Served } from "./served.ts";

/** What one request may see and do. The handler mounts and closes nothing. */
export interface Access {
  filesystem: S3CachedFs;
  /** Forks to review and merge, by the names that the page shows. */
  forks?: Record<string, S3CachedFs>;
  /** Shows its processes and their logs. */
  shell?: WorkspaceShell;
  /** Allows undo, restore, snapshot and merge. Default: false. */
  write?: boolean;
}

export interface WorkspaceHandlerOptions {
  /** Called for each request. Null gives 403. */
  authorize(request: Request): Access | null | Promise<Access | null>;
  /** Where the page is, as the URLs of the requests have it. Default: `/`. */
  basePath?: string;
}

const OPTIONS = optionsOf({ authorize: aFunction, basePath: aString });
const A_MOUNT = rule("an S3CachedFs, from `await manager.mount(...)`", isHandle);
const ACCESS = optionsOf({
  filesystem: A_MOUNT,
  forks: v.pipe(anObject, v.record(v.string(), A_MOUNT) as v.GenericSchema<object>),
  shell: rule<WorkspaceShell>("a WorkspaceShell", (shell) => typeof shell?.listProcesses === "function"),
  write: flag,
});

/** The history page, and the JSON API under it at `api/`, for Hono, Bun and any other server of Request and Response. */
export function workspaceHandler(
  options: WorkspaceHandlerOptions,
  ...surplus: undefined[]
): (request: Request) => Promise<Response> {
  checkSurplus(surplus, "workspaceHandler({ authorize, basePath })");
  check(OPTIONS, options, "the options of workspaceHandler");
  check(aFunction, options.authorize, "authorize");
  const base = basePathOf(options.basePath ?? "");
  return async (request) => {
    const { pathname } = new URL(request.url);
    if (pathname !== base && !pathname.startsWith(`${base}/`))
      return refuse(request, new Refusal(404, "ENOENT", "there is nothing at this address"));
    const access = await options.authorize(request);
    if (access === null || access === undefined)
      return refuse(request, new Refusal(403, "EACCES", "you have no access to this workspace; sign in and try again"));
    return respond(request, pathname.slice(base.length), servedBy(access));
  };
}

/** As a URL's `pathname` spells it, and without a slash at its end. */
function basePathOf(given: string): string {
  if (/[?#*]|\/:|:\/\//.test(given)) {
    throw new FsError("EINVAL", `basePath must be a plain path such as /history, not '${given}'`, {
      cure: "where it differs between workspaces, make a handler for each request",
    });
  }
  return new URL(`http://host/${given.split("/").filter(Boolean).join("/")}`).pathname.replace(/\/$/, "");
}

function servedBy(access: Access): Served {
  check<unknown>(ACCESS, access, "the result of authorize");
  check<unknown>(A_MOUNT, access.filesystem, "filesystem");
  const { filesystem, shell } = access;
  const forks = new Map(Object.entries(access.forks ?? {}));
  const mayWrite = access.write && !workspaceOf(filesystem).policy.readonly;
  return {
    filesystem,
    shell,
    forks: access.forks && {
      names: async () => [...forks.keys()],
      open: async (name) => forks.get(name),
      mounted: [...forks.values()],
    },
    write: mayWrite ? (work) => work(filesystem) : undefined,
  };
}
