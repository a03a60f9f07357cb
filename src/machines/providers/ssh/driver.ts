import { FsError } from "../../../errors.ts";
import { findProgram } from "../../../host/find-program.ts";
import { childShell } from "../../remote/child-shell.ts";
import type { MachineDriver } from "../../remote/types.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";

/** ssh keeps the first value that it is given, so these outrank a configuration file, and `sshArgs` outrank these. */
const SETTINGS = [
  ...[
    "StrictHostKeyChecking=yes",
    "BatchMode=yes",
    "ConnectTimeout=30",
    "RemoteCommand=none",
    "RequestTTY=no",
    "EscapeChar=none",
  ],
  // Commands could use any of these.
  ...["ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "GSSAPIDelegateCredentials=no"],
];

const CURES: [RegExp, string][] = [
  [/IDENTIFICATION HAS CHANGED/, "its host key has changed: find out why before you replace that in known_hosts"],
  [/Host key verification failed/, "check its host key, and add that to the known_hosts of the server's user"],
  [
    /Permission denied|authentication failures/,
    "give the server's user a key that the host accepts, with no passphrase or in an agent",
  ],
];

export const driver: MachineDriver = {
  async reach({ options }) {
    const argv = commandLine(options);
    return {
      shell: () => childShell(argv),
      cure: (complaint) =>
        CURES.find(([sign]) => sign.test(complaint))?.[1] ??
        `see that \`ssh ${options.host?.trim()} sh\` works for the server's user`,
    };
  },
  destruction: ({ options }, visit) => ({ argv: commandLine(options), ...visit }),
};

function commandLine({ host = "", sshArgs = [] }: ProviderOptions): string[] {
  const program = findProgram("ssh");
  if (!program)
    throw new FsError("ENOTSUP", "the provider ssh found no ssh on PATH", { cure: "install OpenSSH's client" });
  return [program, ...sshArgs, ...SETTINGS.flatMap((setting) => ["-o", setting]), "--", host.trim(), "sh"];
}
