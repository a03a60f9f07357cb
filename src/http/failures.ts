import { FsError, type FsErrorCode, StaleReference } from "../errors.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { Refusal } from "./responses.ts";
import type { Served } from "./served.ts";

const STATUSES: Record<FsErrorCode, number> = {
  ...{ EINVAL: 400, EISDIR: 400, ELOOP: 400, ENAMETOOLONG: 400 },
  ...{ EPERM: 403, EROFS: 403, ENOENT: 404, ENOTDIR: 404 },
  ...{ EBUSY: 409, EEXIST: 409, ENOTEMPTY: 409, ESTALE: 409, ENODEV: 410, EFBIG: 413 },
  ...{ EBADF: 500, ENOTSUP: 501, EACCES: 502, EBADMSG: 502, EIO: 503, EDQUOT: 507 },
};

/** In place of messages that may name a bucket, a key or a server. */
const FOR_STRANGERS: Partial<Record<FsErrorCode, string>> = {
  EBUSY: "another writer is at work in this workspace; try again when it is idle",
  ESTALE: "the workspace changed under this request, which saved nothing; try again",
  ENODEV: "this workspace is gone",
  EBADF: "the server has closed this workspace; try again",
  ENOTSUP: "this server cannot work with the workspace; tell whoever runs it",
  EACCES: "the store refused this server; tell whoever runs it",
  EBADMSG: "some stored data is missing or damaged; tell whoever runs this server",
  EIO: "the store did not answer in time; a change may still land, so look at the timeline before you repeat one",
};
const STALE_REFERENCE = "this file's object has changed or gone since it was imported; import it again";

/** Undefined for a fault of our own, or of the application's. A failure whose cause is withheld goes to `onError`. */
export function refusalFor(error: unknown, served: Served | undefined): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (!(error instanceof FsError)) return undefined;
  const { code, reason, cure } = error;
  const message = cure ? `${reason}; ${cure}` : reason;
  if (!served || served.owner) return new Refusal(STATUSES[code], code, message);
  const words = error instanceof StaleReference ? STALE_REFERENCE : FOR_STRANGERS[code];
  if (words) workspaceOf(served.filesystem).background.failed("request", error);
  return new Refusal(STATUSES[code], code, words ?? withoutPlaces(message, served));
}

/** The longest first, since a fork's place may begin with its parent's. */
function withoutPlaces(message: string, { filesystem, forks }: Served): string {
  const placeOf = (mount: S3CachedFs): string => workspaceOf(mount).background.workspace;
  const places = [
    { place: placeOf(filesystem), name: "the workspace" },
    ...(forks?.mounted ?? []).map((fork) => ({ place: placeOf(fork), name: "the fork" })),
  ];
  return places
    .sort((a, b) => b.place.length - a.place.length)
    .reduce((text, { place, name }) => text.replaceAll(place, name), message);
}
