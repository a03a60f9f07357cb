import {
  DirectoryNotEmptyError,
  DirectoryNotFoundError,
  FileExistsError,
  FileNotFoundError,
  IsDirectoryError,
  NotDirectoryError,
} from "@mastra/core/workspace";
import { FsError } from "../../errors.ts";

type Kind = "file" | "folder";

/** Mastra tells faults of a path by their class. Any other error, a failure of the store too, stays as it is. */
export async function withMastraErrors<T>(path: string, kind: Kind, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const Fault = error instanceof FsError ? classOf(error.code, kind) : undefined;
    throw Fault ? new Fault(path) : error;
  }
}

function classOf(code: string, kind: Kind): (new (path: string) => Error) | undefined {
  return {
    ENOENT: kind === "file" ? FileNotFoundError : DirectoryNotFoundError,
    EEXIST: FileExistsError,
    EISDIR: IsDirectoryError,
    ENOTDIR: NotDirectoryError,
    ENOTEMPTY: DirectoryNotEmptyError,
  }[code];
}
