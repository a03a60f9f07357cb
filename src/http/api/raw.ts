import { posix } from "node:path";
import { pathError } from "../../errors.ts";
import { workspaceOf } from "../../workspace/index.ts";
import { refusalFor } from "../failures.ts";
import { imageTypeOf } from "../image-types.ts";
import { absolutePath, Query } from "../query.ts";
import { safeHeaders } from "../responses.ts";
import { forkOf, type Served } from "../served.ts";

/**
 * A file's bytes, or one range of them. It is a download, and only an image has a type of its own: in an `img`, not even
 * an SVG runs a script or loads anything.
 */
export async function raw(served: Served, request: Request): Promise<Response> {
  const query = new Query(request.url);
  const [path, fork] = [absolutePath(query.required("path")), query.text("fork")];
  const filesystem = fork === undefined ? served.filesystem : await forkOf(served, fork);
  const { version } = await (await workspaceOf(filesystem).review()).find(path, query.revision("at"), "follow");
  if (version.type === "directory") throw pathError("EISDIR", "read", path);

  const { size } = version;
  const etag = `"${version.fingerprint}"`;
  const headers = safeHeaders({
    "Accept-Ranges": "bytes",
    "Cache-Control": "private, no-cache",
    "Content-Disposition": `attachment; filename*=UTF-8''${encodeName(posix.basename(path))}`,
    "Content-Type": imageTypeOf(path) ?? "application/octet-stream",
    ETag: etag,
  });
  if (request.headers.get("If-None-Match") === etag) return new Response(null, { status: 304, headers });
  const isSameFile = (request.headers.get("If-Range") ?? etag) === etag;
  const range = isSameFile ? rangeOf(request.headers.get("Range"), size) : undefined;
  const [start, end] = range ?? [0, size];
  if (range) headers.set("Content-Range", start < end ? `bytes ${start}-${end - 1}/${size}` : `bytes */${size}`);
  if (range && start >= end) return new Response(null, { status: 416, headers });
  headers.set("Content-Length", String(end - start));
  const body = request.method === "HEAD" ? null : await begun(version.stream(start, end), served);
  return new Response(body, { status: range ? 206 : 200, headers });
}

/** `end` is exclusive. Undefined for several ranges or a malformed one, which RFC 9110 lets a server answer with the whole. */
function rangeOf(header: string | null, size: number): [start: number, end: number] | undefined {
  const [, first, last] = /^bytes=\s*(\d*)-(\d*)$/i.exec(header ?? "") ?? [];
  if (!first) return last ? [Math.max(0, size - Number(last)), size] : undefined;
  if (!last) return [Number(first), size];
  return Number(first) <= Number(last) ? [Number(first), Math.min(Number(last) + 1, size)] : undefined;
}

/** As RFC 8187 has it. */
function encodeName(name: string): string {
  return encodeURIComponent(name).replace(/['()*]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}

/** Waits for the first bytes, so that a file which cannot be read at all gets the status of its failure. */
async function begun(stream: ReadableStream<Uint8Array>, served: Served): Promise<ReadableStream<Uint8Array>> {
  const reader = stream.getReader();
  let first: Awaited<ReturnType<typeof reader.read>> | undefined = await reader.read();
  return new ReadableStream({
    async pull(controller) {
      const next =
        first ??
        (await reader.read().catch((error) => {
          // A server may print it into the response.
          throw refusalFor(error, served) ?? error;
        }));
      first = undefined;
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
