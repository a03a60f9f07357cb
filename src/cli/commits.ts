import { InvalidArgumentError } from "commander";
import type { Commit, Tags } from "../workspace/index.ts";
import { paint, timestamp, visible } from "./output.ts";

export function describeCommit({ revision, time, label, exitCode, tags = {}, background }: Commit): string {
  const failure = exitCode ? paint("red", `[exit ${exitCode}] `) : "";
  const mark = background ? paint("dim", "[background] ") : "";
  const text = label === undefined ? paint("dim", "(no label)") : visible(label);
  const pairs = Object.entries(tags).map(([name, value]) => `${name}=${value}`);
  const tagged = pairs.length > 0 ? `  ${paint("cyan", `(${visible(pairs.join(", "))})`)}` : "";
  return `${paint("yellow", String(revision).padEnd(5))} ${paint("dim", timestamp(time))}  ${mark}${failure}${text}${tagged}`;
}

export function collectTag(text: string, earlier: Tags = {}): Tags {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError("Give NAME=VALUE, as log shows it.");
  return { ...earlier, [name]: value };
}
