import type { S3CachedFs } from "../index.ts";
import { UsageError } from "./failures.ts";
import { visible, write } from "./output.ts";
import type { Session } from "./session.ts";

export function refuseJson(session: Session): void {
  if (session.options.json) throw new UsageError("a file is printed as it is, and not as JSON");
}

/** Streams it byte for byte to a pipe or a file. A terminal would obey its control characters, and gets them as escapes. */
export async function printFile(fs: S3CachedFs, path: string): Promise<void> {
  const content = await fs.readStream(path);
  if (!process.stdout.isTTY) {
    for await (const bytes of content) await write(bytes);
    return;
  }
  const decoder = new TextDecoder();
  for await (const bytes of content) await write(visible(decoder.decode(bytes, { stream: true }), "\n\t"));
  await write(decoder.decode());
}
