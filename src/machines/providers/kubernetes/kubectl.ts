import { execFile } from "node:child_process";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { findProgram } from "../../../host/find-program.ts";
import { MiB } from "../../../limits.ts";
import { safeText } from "../../../supervisor/protocol/wire-error.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";

const CALL_MS = 60_000;

/** What the API server or kubectl has refused. */
export class KubectlError extends FsError {
  /** The API's own name for it, such as `AlreadyExists`. */
  readonly status: string | undefined;

  constructor(said: string) {
    const status = /Error from server \((\w+)\)/.exec(said)?.[1];
    const cure = /PodSecurity/.test(said)
      ? "take out of `pod` what the namespace forbids"
      : status === "Forbidden"
        ? "give the server's account the role in deploy/kubernetes/rbac.yaml, or see to the namespace's quota"
        : status
          ? undefined
          : "see that `kubectl get pods` works for the server's user, with the same context and namespace";
    const last = said.trim().split("\n").at(-1) ?? "";
    super("ENOTSUP", `the provider kubernetes failed: ${safeText(last) || "kubectl gave no reason"}`, { cure });
    this.status = status;
  }
}

/** The user's own, with its configuration, or with the server's service account in a cluster. */
export class Kubectl {
  readonly command: string[];

  constructor({ context, namespace }: ProviderOptions) {
    const program = findProgram("kubectl");
    if (!program)
      throw new FsError("ENOTSUP", "the provider kubernetes found no kubectl on PATH", { cure: "install it" });
    this.command = [
      program,
      ...(context ? [`--context=${context}`] : []),
      ...(namespace ? [`--namespace=${namespace.trim()}`] : []),
    ];
  }

  /** Resolves to what it prints. */
  call(args: string[], input?: object): Promise<string> {
    const [program = "", ...flags] = this.command;
    return new Promise((resolve, reject) => {
      const options = { timeout: CALL_MS, maxBuffer: 256 * MiB };
      const child = execFile(program, [...flags, ...args], options, (error, stdout, stderr) =>
        error ? reject(new KubectlError(stderr)) : resolve(stdout),
      );
      child.stdin?.on("error", logCaught).end(input && JSON.stringify(input));
    });
  }

  /** Undefined if it prints nothing. */
  async json<T>(args: string[], input?: object): Promise<T | undefined> {
    const text = await this.call([...args, "--output=json"], input);
    return text.trim() ? JSON.parse(text) : undefined;
  }
}
