import { constants } from "node:os";
import { inspect } from "node:util";
import { FsError } from "../errors.ts";

/** From `SIGTERM`, `TERM` or `term` to `SIGTERM`. Signals travel by name, since host and guest may number them apart. */
export function signalName(given: string): string {
  const name = typeof given === "string" ? given.toUpperCase().replace(/^(?:SIG)?/, "SIG") : "";
  if (Object.hasOwn(constants.signals, name)) return name;
  throw new FsError("EINVAL", `there is no signal ${inspect(given)}`, { cure: "give its name, such as SIGTERM" });
}
