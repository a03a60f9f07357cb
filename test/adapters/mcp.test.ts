import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { s3cfs, start } from "../cli/s3cfs.ts";
import { CURRENT } from "../docs/manual.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { bucketBehindProxy, folder, mount, reader } from "../workspace/helpers.ts";
import { CLIENTS, connect, message } from "./mcp-client.ts";
import { PROVIDERS } from "./providers.ts";

const PROCESS_TOOLS =
  "start_process list_processes read_process_output wait_for_process write_process_input kill_process";

describe.each(PROVIDERS)("on %s", (provider) => {
  test("the tools share one workspace, and what they answered is durable", async () => {
    const place = folder();
    const { client, names, ok, fails } = await connect(["mcp", "-w", place.directory, "--provider", provider]);
    expect(await names()).toBe(`bash read write edit grep glob history restore revert ${PROCESS_TOOLS}`);
    const cwd = (await ok("bash", { command: "pwd" })).trim();
    expect(client.getInstructions()).toContain(`start in ${cwd}.`);
    expect((await client.listTools()).tools[0].description.includes("simulated")).toBe(provider === "just-bash");

    const revision = Number(/revision (\d+)/.exec(await ok("write", { path: "src/a.ts", content: "let a = 1;\n" }))[1]);
    await ok("edit", { path: `${cwd}/src/a.ts`, oldText: "1", newText: "'$&'" });
    expect(await ok("bash", { command: "cat src/a.ts; echo 'let b' > .b.js" })).toBe("let a = '$&';\n");
    expect(await ok("grep", { pattern: "let \\w" })).toBe(`${cwd}/.b.js:1:let b\n${cwd}/src/a.ts:1:let a = '$&';\n`);
    expect(await ok("glob", { pattern: `${cwd}/**/*.{ts,md}` })).toBe(`${cwd}/src/a.ts\n`);
    expect(await fails("bash", { command: "rm -r src; echo gone >&2; exit 3" })).toBe("gone\n[Exit code 3]");
    expect(await ok("history", { path: "src" })).toMatch(
      /^\d+ .*\[exit 3\] rm -r src.*\n.*edit .*\n.*write \S+a.ts\n$/,
    );
    await ok("restore", { revision: String(revision), path: "src" });
    expect(await ok("bash", { command: "cat src/a.ts .b.js" })).toBe("let a = 1;\nlet b\n");
    expect(await (await reader(place)).readFile("/workspace/src/a.ts", "utf8")).toBe("let a = 1;\n");

    const cut = await ok("bash", { command: "seq 30000" });
    expect([Buffer.byteLength(cut) <= 51_200, cut.split("\n").length <= 2001]).toEqual([true, true]);
    const [, whole] = /30000\n\[Output truncated.*Full output: (.*)\n$/.exec(cut);
    expect(await ok("read", { path: whole, limit: 1 })).toBe("1\n[Lines 1 to 1 of 30000. Go on with offset 2.]");
    expect(await fails("bash", { command: "sleep 60", timeout: 0.2 })).toMatch(/timed out.*\[Exit code 124\]$/s);
  });

  test("a signal stops the running command, keeps what it wrote, and releases the lease", async () => {
    const place = folder();
    const server = start(["mcp", "-w", place.directory, "--provider", provider]);
    let output = "";
    server.stdout.on("data", (chunk) => {
      output += chunk;
    });
    server.stdin.write(message(1, "bash", { command: "echo kept > file; sleep 100" }));
    server.stdin.write(message(2, "bash", { command: "until [ -s file ]; do sleep 0.05; done" }));
    await expect.poll(() => output, { timeout: 90_000 }).toContain('"id":2');
    server.kill("SIGTERM");
    expect((await once(server, "close"))[0]).toBe(143);
    expect(output).toContain("[Exit code 130]");
    expect(await (await mount(place)).readFile("/workspace/file", "utf8")).toBe("kept\n");
  });
});

test("the file tools keep bytes, cut what is long, and say what is wrong", async () => {
  const place = folder();
  const fs = await mount(place);
  const lines = Array.from({ length: 3000 }, (_, n) => `línea ${n + 1}\n`).join("");
  const files = {
    "dos.txt": "\ufeffone\r\ntwo\r\n",
    "latin.txt": Buffer.from("caf\xe9", "latin1"),
    "a.bin": Buffer.of(1, 0, 2),
    "-long.txt": lines,
    "wide.txt": `${"😀".repeat(30_000)}\nend`,
    "many.txt": "a b c d e f aaa",
    ".git/config": "línea",
    "sub/deep/x.txt": "",
  };
  await fs.batch(async (fs) => {
    for (const name of [".git", "sub/deep"]) await fs.mkdir(`/workspace/${name}`, { recursive: true });
    for (const [name, content] of Object.entries(files)) await fs.writeFile(`/workspace/${name}`, content);
  });
  await fs.close();
  const { client, ok, fails } = await connect(["mcp", "-w", place.directory]);

  await ok("edit", { path: "dos.txt", oldText: "one\ntwo", newText: "1\n2", replaceAll: null });
  expect(await ok("read", { path: "dos.txt" })).toBe("\ufeff1\r\n2\r\n");
  expect(await fails("edit", { path: "latin.txt", oldText: "c", newText: "C" })).toContain("not valid UTF-8");
  expect(await fails("edit", { path: "many.txt", oldText: "aa", newText: "" })).toContain("more than once");
  expect(await fails("edit", { path: "many.txt", oldText: "z", newText: "" })).toContain("is not in");
  await Promise.all([..."bcdef"].map((c) => ok("edit", { path: "many.txt", oldText: c, newText: c.toUpperCase() })));
  expect(await ok("edit", { path: "many.txt", oldText: "a", newText: "A", replaceAll: true })).toContain("4 places");
  expect(await ok("read", { path: "many.txt" })).toBe("A B C D E F AAA");

  const [, first, offset] = /^(.*)\[Lines 1 to \d+ of 3000. Go on with offset (\d+).\]$/s.exec(
    await ok("read", { path: "-long.txt" }),
  );
  expect(first + (await ok("read", { path: "-long.txt", offset: Number(offset) }))).toBe(lines);
  expect(await ok("read", { path: "wide.txt" })).toMatch(/^(?:😀){12000,12800}\n\[Line 1 is too long.*offset 2.\]$/);
  expect(await ok("read", { path: "sub/deep/x.txt" })).toBe("");
  expect(await fails("read", { path: "a.bin" })).toContain("binary");
  expect(await fails("read", { path: "dos.txt", offset: 3 })).toContain("has 2 lines");
  expect(await fails("read", { path: "absent" })).toContain("ENOENT");

  expect(await ok("grep", { pattern: "LÍNEA", ignoreCase: true })).toMatch(/truncated: \d+ of 3000 lines/);
  expect(await ok("grep", { pattern: "a 3000", path: "-long.txt" })).toBe("/workspace/-long.txt:3000:línea 3000\n");
  expect(await ok("grep", { pattern: "-(", literal: true })).toBe("No matches.");
  expect(await ok("grep", { pattern: "a", include: "*.md" })).toBe("No matches.");
  expect(await fails("grep", { pattern: "(" })).toContain("rg: ");
  expect(await fails("grep", { pattern: "a", path: "absent" })).toContain("ENOENT");
  for (const args of [
    { pattern: "x.*" },
    { pattern: "./sub/*/*" },
    { pattern: "deep/*", path: "sub/" },
    { pattern: "../**/x.txt", path: ".git" },
  ]) {
    expect(await ok("glob", args)).toBe("/workspace/sub/deep/x.txt\n");
  }
  expect(await ok("glob", { pattern: "./x.txt" })).toBe("No files match.");

  expect(await fails("write", { path: "dos.txt" })).toContain("content must be a string");
  expect(await fails("restore", { revision: 0, paths: "sub" })).toContain("did you mean path?");
  expect(await fails("restore", { revision: 9999 })).toContain("EINVAL");
  await expect(client.callTool({ name: "nope" })).rejects.toThrow('there is no tool "nope"');
  const [, undo] = /restore (\d+)\.$/.exec(await ok("restore", { revision: 0 }));
  expect(await ok("glob", { pattern: "*" })).toBe("No files match.");
  await ok("restore", { revision: Number(undo) });
  expect(await ok("read", { path: "many.txt" })).toBe("A B C D E F AAA");

  const cancel = new AbortController();
  const cancelled = ok("bash", { command: "touch begun; sleep 100" }, { signal: cancel.signal });
  await ok("bash", { command: "until [ -e begun ]; do sleep 0.05; done" });
  cancel.abort();
  await expect(cancelled).rejects.toThrow();
  await expect.poll(() => ok("history", {}), { timeout: 60_000 }).toContain("[exit 130] touch begun");
});

test.each(Object.keys(CLIENTS))("the %s client gets the tools, images, progress and cancellation", async (sdk) => {
  const place = folder();
  const fs = await mount(place);
  const png = Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  );
  const images = {
    "image/png": Buffer.concat([png], 3.75 * 2 ** 20),
    "image/jpeg": Buffer.from("\xff\xd8\xff\xe0\0\x10JFIF\0", "latin1"),
    "image/gif": Buffer.from("GIF89a\x01\0\x01\0"),
    "image/webp": Buffer.from("RIFF\n\0\0\0WEBPVP8L"),
  };
  const others = {
    "large.png": Buffer.concat([png], 3.75 * 2 ** 20 + 1),
    "text.gif": "GIF89a is a format",
    "sound.webp": "RIFF\n\0\0\0WAVEfmt ",
  };
  await fs.mkdir("/workspace/image", { recursive: true });
  for (const [name, bytes] of Object.entries({ ...images, ...others })) await fs.writeFile(`/workspace/${name}`, bytes);
  await fs.close();
  const { client, ok, fails } = await connect(["mcp", "-w", place.directory, "--provider", "local"], { sdk });
  if (sdk === "2.x") expect(client.getNegotiatedProtocolVersion()).toBe("2026-07-28");
  expect(client.getInstructions()).toContain("durable workspace");
  const { tools } = await client.listTools();
  expect(tools.filter(({ annotations }) => annotations.readOnlyHint).map(({ name }) => name)).toEqual(
    "read grep glob history list_processes read_process_output wait_for_process".split(" "),
  );
  await expect(client.callTool({ name: "nope" })).rejects.toThrow('there is no tool "nope"');

  for (const [mimeType, bytes] of Object.entries(images)) {
    const [, image] = (await client.callTool({ name: "read", arguments: { path: mimeType } })).content;
    expect([image.type, image.mimeType, image.data === bytes.toString("base64")]).toEqual(["image", mimeType, true]);
  }
  expect(await fails("read", { path: "large.png" })).toMatch(/EFBIG.*3932161 bytes.*3\.75 MiB/);
  expect(await ok("read", { path: "text.gif" })).toBe("GIF89a is a format");
  expect(await fails("read", { path: "sound.webp" })).toContain("binary");

  const seen = [];
  const cancel = new AbortController();
  const onprogress = (note) => note.message === "step 2" && seen.push(note.progress) === 2 && cancel.abort();
  const command = "touch begun; printf 'step 1\\nstep 2\\n'; sleep 100";
  await expect(ok("bash", { command }, { onprogress, signal: cancel.signal })).rejects.toThrow();
  expect(seen[1]).toBeGreaterThan(seen[0]);
  await expect.poll(() => ok("history", {}), { timeout: 60_000 }).toContain("[exit 130] touch begun");
});

test("a silent command has progress too, and only a call with a token gets any", async () => {
  const server = start(["mcp", "-w", tempDir()]);
  const command = "until [ -e go ]; do sleep 0.05; done";
  server.stdin.write(message(1, "bash", { command }) + message(2, "bash", { command }, { progressToken: 0 }));
  const notes = [];
  for await (const line of createInterface(server.stdout)) {
    const { method, params } = JSON.parse(line);
    if (method && notes.push(params) === 2) server.stdin.end(message(3, "write", { path: "go", content: "" }));
  }
  expect(notes.slice(0, 2)).toEqual([1, 2].map((progress) => ({ progressToken: 0, progress, message: "Running" })));
});

test("a last message without a newline is answered", async () => {
  const place = folder();
  const server = start(["mcp", "-w", place.directory]);
  server.stdin.end(message(1, "write", { path: "last", content: "kept" }).trimEnd());
  expect(await Array.fromAsync(createInterface(server.stdout))).toHaveLength(1);
  expect(await (await reader(place)).readFile("/workspace/last", "utf8")).toBe("kept");
});

test("revert takes back one revision, and a conflict that is left is an error", async () => {
  const place = folder();
  const { ok, fails } = await connect(["mcp", "-w", place.directory]);
  const commit = async (command: string) => {
    await ok("bash", { command });
    return Number.parseInt(await ok("history", { limit: 1 }), 10);
  };
  const saved = async () => (await reader(place)).readFile("/workspace/list", "utf8");
  await commit("seq 5 > list");
  const revision = await commit("sed -i s/1/one/ list; mkdir new; touch new/file");
  await commit("echo 6 >> list");

  const changes = "modified: /workspace/list\ndeleted: /workspace/new/\ndeleted: /workspace/new/file\n";
  expect(await ok("revert", { revision, dryRun: true })).toBe(
    `Nothing changed: this is a dry run of reverting revision ${revision}.\n${changes}`,
  );
  expect(await saved()).toBe("one\n2\n3\n4\n5\n6\n");
  expect(await ok("revert", { revision, path: "list" })).toMatch(/^Reverted .*\nmodified: \S+\n$/);
  expect(await saved()).toBe("1\n2\n3\n4\n5\n6\n");
  expect(await ok("revert", { revision, path: "list" })).toContain("nothing of revision");
  expect(await fails("revert", { revision, path: "lsit" })).toContain("changed nothing at 'lsit'");

  const last = await commit("sed -i s/1/uno/ list");
  for (const dryRun of [true, false]) {
    expect(await fails("revert", { revision, dryRun })).toMatch(/^Nothing changed: .*\nconflict: \/workspace\/list\n$/);
  }
  expect((await reader(place)).revision).toBe(last);
  expect(await ok("revert", { revision, onConflict: "theirs", dryRun: true })).toContain("would be settled as theirs");
  expect(await fails("revert", { revision, onConflict: "markers" })).toMatch(/^Reverted .* left between markers/);
  expect(await saved()).toContain("<<<<<<<");
  expect(await fails("revert", { revision, onConflict: "mine" })).toContain("one of stop, ours, theirs, markers");
  expect(await fails("revert", { revision: 9999 })).toContain("EINVAL");
});

test("--readonly follows a live writer, and changes nothing", async () => {
  const place = folder();
  const fs = await mount(place);
  const { names, ok, fails } = await connect(["mcp", "--readonly", "-w", place.directory]);
  expect(await names()).toBe(`bash read grep glob history ${PROCESS_TOOLS}`);
  await fs.writeFile("/news", "fresh");
  const { revision } = fs;
  expect(await ok("read", { path: "/news" })).toBe("fresh");
  expect(await fails("write", { path: "/news", content: "" })).toContain("EROFS");
  expect(await fails("revert", { revision })).toContain("EROFS");
  await fails("bash", { command: "rm /news" });
  const [, whole] = /Full output: (.*)/.exec(await ok("bash", { command: "seq 5000" }));
  expect(await ok("grep", { pattern: "^7$", path: whole })).toBe(`${whole}:7:7\n`);
  expect((await reader(place)).revision).toBe(revision);
});

test("the configuration in the manual starts a server on a bucket, whose failure is an error and no empty answer", async () => {
  const { args } = JSON.parse(CURRENT.block("mcp.md", '"mcpServers"')).mcpServers.workspace;
  const { direct, proxy } = await bucketBehindProxy();
  const fs = await mount({ ...direct, prefix: "agents/alice" });
  await fs.mkdir("/workspace");
  await fs.writeFile("/workspace/notes", "needle\n");
  await fs.close();
  const own = args.slice(args.indexOf("mcp")).map((word) => word.replace("my-bucket", direct.bucket));
  const { accessKeyId, secretAccessKey } = direct.credentials;
  const { ok, fails } = await connect([...own, "--endpoint", proxy.endpoint, "--store-timeout", "2s"], {
    env: { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey },
  });
  expect(await ok("glob", { pattern: "*" })).toBe("/workspace/notes\n");
  await proxy.close();
  const calls = { grep: { pattern: "needle" }, write: { path: "new", content: "" }, bash: { command: "touch new" } };
  for (const answer of await Promise.all(Object.entries(calls).map((call) => fails(...call)))) {
    expect(answer).toContain("EIO");
  }
});

test("at the end of stdin it answers what it was asked and leaves; a bad line goes to stderr", async () => {
  const place = folder();
  const input = `not json\n${message(1, "bash", { command: "sleep 0.3; echo late | tee file" })}`;
  const { code, stdout, stderr } = await s3cfs(["mcp", "-w", place.directory], { input });
  expect([code, JSON.parse(stdout).result.content[0].text]).toEqual([0, "late\n"]);
  expect(stderr).toContain("not understood");
  expect(await (await mount(place)).readFile("/workspace/file", "utf8")).toBe("late\n");
});

test.runIf(import.meta.env.MODE === "full")("a message past the limit ends it with a reason", async () => {
  const server = start(["mcp", "-w", tempDir()]);
  server.stdin.write(message(1, "write", { path: "big", content: "x".repeat(17 << 20) }));
  const [stderr, [code]] = await Promise.all([text(server.stderr), once(server, "close")]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("EFBIG")]);
});

test.runIf(hasBubblewrap)("the file tools see what a job has written, and write on top of it", async () => {
  const provider = ["--provider", "bubblewrap", "--autosave-ms", "3600000"];
  const { client, ok } = await connect(["mcp", "-w", folder().directory, ...provider]);
  const step = "until [ -e go-$n ]; do sleep 0.02; done; echo built $n >> build.log; : > $n.o";
  await ok("bash", { command: `for n in a b c d never; do ${step}; done > /dev/null 2>&1 &` });
  for (const [made, name, input, expected] of [
    ["a", "read", { path: "build.log" }, "built a"],
    ["b", "grep", { pattern: "built b" }, "build.log:2:built b"],
    ["c", "glob", { pattern: "*.o" }, "/c.o"],
    ["d", "edit", { path: "build.log", oldText: "built d", newText: "seen" }, "Edited"],
  ]) {
    await ok("write", { path: `go-${made}`, content: "" });
    const answer = async () => (await client.callTool({ name, arguments: input })).content[0].text;
    await expect.poll(answer, { timeout: 15_000, interval: 20 }).toContain(expected);
  }
  expect(await ok("bash", { command: "tail -2 build.log" })).toBe("built c\nseen\n");
});
