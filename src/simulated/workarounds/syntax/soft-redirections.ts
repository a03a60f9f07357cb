import { posix } from "node:path";
import type { CommandNode } from "just-bash";
import { literal, nameOf, type Redirection, redirection, textOf } from "./nodes.ts";

/** Above those that scripts use, and apart from those of process substitutions. */
const FIRST_DESCRIPTOR = 900;

function opensFile({ fd, fdVariable, operator, target }: Redirection): boolean {
  const isDevice = /^\/dev\/(?:null|stdout|stderr|full|fd\/\d+)$/.test(textOf(target) ?? "");
  const isProcess = target.type === "Word" && target.parts.some(({ type }) => type === "ProcessSubstitution");
  return /^(?:&?>>?|>\|)$/.test(operator) && (fd ?? 1) <= 2 && !fdVariable && !isDevice && !isProcess;
}

/**
 * A file that cannot be opened for stdout or stderr ends the whole script, and its output is lost. For any other
 * descriptor only the command fails, as it should. So `> f` becomes `900> f 1>&900`.
 */
export function softRedirections(node: CommandNode): undefined {
  if (!node.redirections.some(opensFile) || nameOf(node) === "exec") return;
  if (node.type === "SimpleCommand" && !node.name) node.name = node.assignments.length > 0 ? null : literal(":");
  node.redirections = node.redirections.flatMap((given, index) => {
    if (!opensFile(given)) return given;
    const spare = FIRST_DESCRIPTOR + index;
    const isBoth = given.operator.startsWith("&");
    const operator = given.operator.replace("&", "") as Redirection["operator"];
    const copies = (isBoth ? [1, 2] : [given.fd ?? 1]).map((fd) => redirection(fd, ">&", literal(String(spare))));
    return [{ ...given, fd: spare, operator }, ...copies];
  });
}

/** Adds the cause to just-bash's word for such a failure. */
export function withCauses(stderr: string, failedWrites: Map<string, Error>): string {
  return stderr.replace(/^(bash: (.*): )cannot open redirect target$/gm, (line, start: string, name: string) => {
    const cause = /^\w+: ([^,]*)/.exec(failedWrites.get(posix.basename(name))?.message ?? "")?.[1];
    return cause ? start + cause : line;
  });
}
