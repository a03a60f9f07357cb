import type { Command } from "commander";
import type { Place } from "../workspace/index.ts";
import { type Location, parseName } from "./arguments.ts";
import { UsageError } from "./failures.ts";

type Side = "source" | "target";

export type SideOptions = Partial<Record<`${Side}${"Endpoint" | "Region" | "Profile"}`, string>>;

/** The flags by which an import's source, or an export's target, is reached apart from the workspace. */
export function declareSide(command: Command, side: Side): Command {
  return command
    .option(`--${side}-endpoint <url>`, `the ${side} bucket's server, if it is not the workspace's`, parseName)
    .option(`--${side}-region <name>`, `the ${side} bucket's region`, parseName)
    .option(`--${side}-profile <name>`, `the AWS profile whose credentials reach the ${side} bucket`, parseName);
}

export async function plainPlace(location: Location, side: Side, options: SideOptions): Promise<Place> {
  const [endpoint, region, profile] = (["Endpoint", "Region", "Profile"] as const).map(
    (name) => options[`${side}${name}`],
  );
  if ((endpoint ?? region ?? profile) === undefined) return location;
  if (!("bucket" in location)) throw new UsageError(`the --${side}-* options are for a bucket, and this is a folder`);
  if (profile === undefined) return { ...location, endpoint, region };
  // Not the SDK's whole chain, which takes the machine's own credentials in place of a profile that it cannot find.
  const { fromIni } = await import("@aws-sdk/credential-provider-ini");
  return { ...location, endpoint, region, credentials: fromIni({ profile }) };
}
