import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { bash, ok } from "../flue/script.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { filesWith } from "../support/traces.ts";
import { gitServer } from "./git-server.ts";
import { newCertificate, stars } from "./rig.ts";

test.runIf(hasBubblewrap)("an agent clones and pushes with a token that is nowhere but in the server", async () => {
  const [token, certificate, top] = [randomBytes(20).toString("hex"), newCertificate(), tempDir()];
  const git = await gitServer(token, certificate);
  const url = `https://agent:$GIT_TOKEN@localhost:${git.port}/private.git`;
  const on = (machine: string) => ({
    mount: { directory: join(top, "store") },
    managerConfig: { cacheRoot: join(top, machine, "cache"), checkoutRoot: join(top, machine, "checkouts") },
    provider: { type: "bubblewrap", secrets: { GIT_TOKEN: { value: token, hosts: [`localhost:${git.port}`] } } },
  });
  // All that a command can find goes into the workspace, and so to the store, where this test looks.
  const gather = `{ env; cat /proc/*/environ /proc/*/cmdline /run/s3cfs/{launch.json,s3cfs-[12]}
    tar -c /etc/{passwd,hosts,gitconfig} /dev/shm /tmp ~ "$(dirname "$SSL_CERT_FILE")"; } >found 2>/dev/null
    grep -ac "GIT_TOKEN=$GIT_TOKEN" found`;
  const first = [
    bash(`git ls-remote ${url.replace("$GIT_TOKEN", "guess")} 2>&1 | grep -c 'Authentication failed'`),
    bash(`git clone -q ${url} r && cat r/README`),
    bash(
      "cd r && echo more >>README && git commit -qam Second && GIT_TRACE_CURL=$PWD/../trace GIT_TRACE_REDACT=0 git push -q",
    ),
    bash("grep -m1 -o 'X-Login.*' trace"),
    bash(gather),
  ];
  const second = [bash("cd r && git commit -q --allow-empty -m Third && git push -q")];

  const env = { ...process.env, NODE_DEBUG: "s3cfs", NODE_EXTRA_CA_CERTS: certificate.file };
  const server = spawn(process.execPath, [join(import.meta.dirname, "agent-process.ts")], { env });
  onTestFinished(() => void server.kill("SIGKILL"));
  server.stdin.end(
    JSON.stringify([
      { options: on("one"), steps: first },
      { options: on("two"), steps: second },
    ]),
  );
  const [said, log] = await Promise.all([text(server.stdout), text(server.stderr)]);
  expect(said, log).not.toBe("");
  const { results, context, spans } = JSON.parse(said);
  const quiet = ok("(no output)");
  expect(results).toEqual([
    [ok("1"), ok("hello"), quiet, ok(`X-Login: agent:${stars(token)}`), ok(expect.stringMatching(/^[1-9]\d*$/))],
    [quiet],
  ]);
  expect(git.log()).toBe("Third\nSecond\nFirst\n");

  // Each place does hold what was searched through.
  expect([log, spans, context]).toEqual(["S3CFS", "git clone", "X-Login"].map((word) => expect.stringContaining(word)));
  expect(new Set(filesWith(top, ["s3cfs_secret_"]).map((path) => path.split("/")[0]))).toEqual(
    new Set(["store", "one", "two"]),
  );
  const traces = [token, btoa(`agent:${token}`)];
  expect(filesWith(top, traces)).toEqual([]);
  expect(traces.filter((trace) => (said + log).includes(trace))).toEqual([]);
});
