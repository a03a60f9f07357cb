import type { IncomingMessage } from "node:http";
import { Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, createZstdDecompress } from "node:zlib";
import type { ReplyFilter, Rewrite } from "../../../../host/proxy/forward.ts";
import { type Header, without } from "../../../../host/proxy/headers.ts";
import { failure } from "../../../../host/proxy/refusal.ts";
import type { Target } from "../../../../host/proxy/targets.ts";
import { Mask, spellings } from "./mask.ts";
import { MaskedFrames } from "./websocket.ts";

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
  ["zstd", createZstdDecompress],
]);

/** Asks for a reply that is not compressed, and hides these values in it. */
export function masking(target: Target, headers: Header[], values: string[]): Rewrite {
  if (values.length === 0) return { headers };
  const mask = new Mask(values.flatMap(spellings));
  const filter: ReplyFilter = {
    text: (text) => mask.whole(Buffer.from(text, "latin1")).toString("latin1"),
    frames: () => new MaskedFrames(mask),
    body(reply, given) {
      const decoders = decodersOf(reply, target);
      const masked = new Transform({
        transform: (bytes, _, done) => done(null, mask.push(bytes)),
        flush: (done) => done(null, mask.flush()),
      });
      const kept = decoders.length > 0 ? without(given, /^content-(?:encoding|length|md5|digest)$/i) : given;
      return { stages: [...decoders, masked], headers: kept };
    },
  };
  const plain = without(headers, /^(?:accept-encoding|sec-websocket-extensions)$/i);
  return { headers: [...plain, ["Accept-Encoding", "identity"]], filter };
}

function decodersOf({ headers }: IncomingMessage, target: Target): Transform[] {
  const codings = `${headers["content-encoding"] ?? ""},${headers["transfer-encoding"] ?? ""}`
    .toLowerCase()
    .split(/[\s,]+/);
  const applied = codings.filter((coding) => !["", "identity", "chunked"].includes(coding));
  return applied.reverse().map((coding, n) => {
    const decoder = n < 3 && DECODERS.get(coding);
    if (decoder) return decoder();
    throw failure(target, "its reply has an encoding in which no secret could be masked");
  });
}
