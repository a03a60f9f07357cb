import { execFileSync, spawn } from "node:child_process";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { tempDir } from "../support/temp.ts";
import { type Certificate, origin } from "./rig.ts";

/** Serves `/private.git`, which has one commit, to those whose password is the token. */
export async function gitServer(token: string, certificate?: Certificate) {
  const root = tempDir();
  const env = { PATH: process.env.PATH, HOME: root };
  const script = `git init -qb main seed; cd seed; echo hello >README; git add .
    git -c user.name=a -c user.email=a@a.test commit -qm First; git clone -q --bare . ../private.git`;
  execFileSync("sh", ["-ec", script], { cwd: root, env });

  const { port } = await origin(certificate, async (request, reply) => {
    const { method, url, headers } = request;
    const login = atob(headers.authorization?.slice("Basic ".length) ?? "");
    if (!login.endsWith(`:${token}`)) return void reply.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
    const [PATH_INFO, QUERY_STRING = ""] = url.split("?");
    const cgi = {
      ...{ GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "agent", PATH_INFO, QUERY_STRING },
      ...{ REQUEST_METHOD: method, CONTENT_TYPE: headers["content-type"], GIT_PROTOCOL: headers["git-protocol"] },
    };
    const backend = spawn("git", ["http-backend"], { env: { ...env, ...cgi } });
    request.pipe(backend.stdin.on("error", () => {}));
    const output = await buffer(backend.stdout);
    const end = output.indexOf("\r\n\r\n");
    for (const line of `${output.subarray(0, end)}`.split("\r\n")) reply.setHeader(...line.split(": "));
    // A careless server, whose every reply shows the token.
    reply.setHeader("X-Login", login).end(output.subarray(end + 4));
  });
  const log = (branch = "main") =>
    execFileSync("git", ["log", "--format=%s", branch], { cwd: join(root, "private.git"), env, encoding: "utf8" });
  return { port, log };
}
