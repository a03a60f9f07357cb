import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { zipSync } from "fflate";
import { describe, expect, it } from "vitest";
import { gate, output, site } from "../processes/helpers.ts";
import { newSetup, open } from "../sandbox/rig.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { checkout } from "../support/packed.ts";
import { folderOf } from "../support/tree.ts";
import { resolveToLoopback, useVariables } from "../walls/rig.ts";
import { gitServer } from "./git-server.ts";
import { origin, TOKEN, trusted } from "./rig.ts";

/** The project's own. The system's may be older, and then needs the preload. */
const NODE = realpathSync(join(checkout, "node_modules/.bin/node"));
const NODES = [NODE, "/usr/bin/node"].filter((path) => existsSync(path));
const expose = [dirname(NODE)];
const hasPip = spawnSync("/usr/bin/python3", ["-c", "import pip"]).status === 0;
const FETCH =
  "const get = (url) => fetch(url, { headers: { authorization: process.env.TOKEN } }).then((it) => it.text());";

const sandboxFor = (hosts: string[], more = {}) =>
  open(newSetup({ type: "bubblewrap", expose, secrets: { TOKEN: { value: TOKEN, hosts } }, ...more }));

describe.runIf(hasBubblewrap)("in a sandbox with secrets", () => {
  it.for(["none", "host"])("git, curl and fetch get the value in, with network: %s", async (network) => {
    resolveToLoopback();
    const certificate = trusted();
    const [git, secure, plain] = [await gitServer(TOKEN, certificate), await origin(certificate), await origin()];
    const { run } = await sandboxFor(["api.test", "127.0.0.1"], { network });
    const urls = [
      `https://api.test:${secure.port}`,
      `https://127.0.0.1:${secure.port}`,
      `http://api.test:${plain.port}`,
    ];
    const fetching = `${FETCH} Promise.all(${JSON.stringify(urls)}.map(get)).then((all) => console.log(all.join()))`;
    const script = `set -e
      git clone -q https://me:$TOKEN@api.test:${git.port}/private.git r; cd r
      head -c 2000000 /dev/urandom >large; git add .; git commit -qm Second; git push -q
      curl -sS -H "Authorization: $TOKEN" ${urls.join(" ")}; echo
      for node in ${NODES.join(" ")}; do $node --no-warnings -e '${fetching}'; done`;
    expect(await run(script)).toEqual({
      exitCode: 0,
      stderr: "",
      stdout: `okokok\n${"ok,ok,ok\n".repeat(NODES.length)}`,
    });
    expect(git.log()).toBe("Second\nFirst\n");
    expect(new Set([...secure.logins(), ...plain.logins()])).toEqual(new Set([TOKEN]));
    // With a network of its own, the sandbox reaches the host's loopback by itself.
    const { stdout } = await run(`curl -s --noproxy '' localhost:${plain.port}`);
    expect(stdout).toMatch(network === "host" ? /^ok$/ : /was refused/);
  });

  it.runIf(existsSync("/usr/bin/npm"))("npm installs from a private registry", async () => {
    const cwd = folderOf({ "package/package.json": '{"name":"private","version":"1.0.0"}' });
    const tarball = execFileSync("tar", ["-cz", "package"], { cwd });
    const { port, logins } = await origin(trusted(), ({ url }, reply) => {
      const version = { name: "private", version: "1.0.0", dist: { tarball: `https://localhost:${port}/p.tgz` } };
      reply.end(url === "/p.tgz" ? tarball : JSON.stringify({ name: "private", versions: { "1.0.0": version } }));
    });
    const { run } = await sandboxFor([`localhost:${port}`]);
    const settings = `registry=https://localhost:${port} //localhost:${port}/:_authToken=$TOKEN audit=false update-notifier=false`;
    const { stdout, stderr } = await run(`printf '%s\\n' ${settings} >~/.npmrc; npm install private`);
    expect(stdout, stderr).toContain("added 1 package");
    expect(logins()).toEqual(Array(2).fill(`Bearer ${TOKEN}`));
  });

  it.runIf(hasPip)("pip downloads from a private index, and Python's strict checks pass", async () => {
    const files = { METADATA: "Metadata-Version: 2.1\nName: private\nVersion: 1\n", WHEEL: "Wheel-Version: 1.0\n" };
    const wheel = zipSync(
      Object.fromEntries(
        Object.entries(files).map(([name, text]) => [`private-1.dist-info/${name}`, Buffer.from(text)]),
      ),
    );
    const { port, logins } = await origin(trusted(), ({ url }, reply) =>
      reply
        .setHeader("Content-Type", "text/html")
        .end(url.endsWith(".whl") ? wheel : '<a href="private-1-py3-none-any.whl">1</a>'),
    );
    const { run } = await sandboxFor(["localhost"]);
    const pip = `python3 -m pip download --disable-pip-version-check -i https://me:$TOKEN@localhost:${port}/ private`;
    const { stdout, stderr } = await run(pip);
    expect(stdout, stderr).toContain("Successfully downloaded private");
    expect(new Set(logins())).toEqual(new Set([`Basic ${btoa(`me:${TOKEN}`)}`]));
    const strict = `import ssl, urllib.request as r; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen("https://localhost:${port}", context=c).status)`;
    expect(await run(["python3", "-c", strict])).toMatchObject({ stdout: "200\n", stderr: "" });
  });

  it("a spawned process goes on under the next server, with its port and its trust", async () => {
    const certificate = trusted();
    const { port, logins } = await origin(certificate);
    const secrets = (value: string) => ({ TOKEN: { value, hosts: ["localhost"] } });
    const here = site("bubblewrap", { network: "host", expose, secrets: secrets("first") });
    const url = JSON.stringify(`https://localhost:${port}`);
    const program = `${FETCH} (async () => {
      fs.writeFileSync("before", await get(${url}));
      child_process.execSync("${gate("go")}");
      console.log(await get(${url}).catch(() => get(${url})));
    })()`;
    // The first server is a process of its own, and trusts the host by this variable.
    useVariables({ NODE_EXTRA_CA_CERTS: certificate.file });
    await (await here.server([{ spawn: `${NODE} --no-warnings -e '${program}'` }, { exec: gate("before") }])).kill();

    const { shell } = await here.next({ provider: { secrets: secrets("second") } });
    const [survivor] = await shell.listProcesses();
    await shell.exec("touch go");
    expect(await output(survivor, { follow: true })).toEqual({ stdout: "ok\n", stderr: "" });
    expect(logins()).toEqual(["first", "second"]);
  });
});
