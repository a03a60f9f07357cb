import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { type Location, parseCount, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { print, printJson, tell } from "../output.ts";
import { interruptible } from "../session.ts";

export const ui: Command = defineCommand<[Location | undefined], { port?: number; readonly?: boolean }>({
  name: "ui",
  summary: "show the history, changes and files in a browser",
  examples: [
    "s3cfs ui",
    "s3cfs ui -w s3://my-bucket/agents/alice --readonly",
    "s3cfs ui s3://my-bucket/agents --port 8080",
  ],
  place: (place) => place,
  declare: (command) =>
    command
      .argument("[place]", "s3://bucket/prefix or a folder, to choose among its workspaces", parseLocation)
      .option("--port <number>", "the port on 127.0.0.1 (default: a free one)", parsePort)
      .option("--readonly", "offer no undo, restore, snapshot or merge"),
  async run(session, { port = 0, readonly = false }, given) {
    const [{ Place }, { listen }] = await Promise.all([import("../ui/place.ts"), import("../ui/server.ts")]);
    const place = await Place.open(session, given, readonly);
    const signal = interruptible();
    const server = await listen(place, port);
    try {
      await (session.options.json ? printJson({ url: server.url }, 0) : print(server.url));
      tell(`Showing ${place.name}${readonly ? ", read-only" : ""}. Open that address in a browser; Ctrl-C ends it.`);
      if (!signal.aborted) await once(signal, "abort");
    } finally {
      await server.close();
      await place.listing.close();
    }
  },
});

function parsePort(text: string): number {
  const port = parseCount(text);
  if (port > 65_535) throw new InvalidArgumentError("Give a port up to 65535, or 0 for a free one.");
  return port;
}
