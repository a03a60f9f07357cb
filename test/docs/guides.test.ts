import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { DeleteObjectCommand, GetObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { describe, expect, onTestFinished, test } from "vitest";
import { gitServer } from "../secrets/git-server.ts";
import { newCertificate } from "../secrets/rig.ts";
import { assumeRole } from "../support/assume-role.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { freePort } from "../support/ports.ts";
import { filesWith } from "../support/traces.ts";
import { examples } from "./examples.ts";
import { Reader } from "./reader.ts";

async function readerOf(page: Parameters<typeof examples>[0], mine = {}) {
  const config = await freshBucket();
  const [{ blocks }] = examples(page);
  return { config, reader: new Reader(blocks, { "my-bucket": config.bucket, ...mine }, awsEnv(config)) };
}

/** A `model.ts` for the AI SDK, which runs one command for each message. */
const modelThatRuns = (command: string) => `
  import { scriptedModel } from ${JSON.stringify(join(import.meta.dirname, "../adapters/model.ts"))};
  export const { model } = scriptedModel([["bash", { command: ${JSON.stringify(command)} }]]);`;

/** What the guide to a data agent says that its credentials need, and no more. */
function dataAgentPolicy(bucket: string): string {
  const [{ blocks }] = examples("policies");
  const writerOf = (prefix: string) =>
    JSON.parse(blocks[0].replaceAll("BUCKET", bucket).replaceAll("PREFIX", prefix)).Statement;
  const allow = (Action: string, path: string) => ({
    Effect: "Allow",
    Action,
    Resource: `arn:aws:s3:::${bucket}${path}`,
  });
  const Statement = [
    ...["catalog", "analysts/*"].flatMap(writerOf),
    { ...allow("s3:ListBucket", ""), Condition: { StringLike: { "s3:prefix": "sales/*" } } },
    allow("s3:GetObject", "/sales/*"),
    allow("s3:PutObject", "/answers/*"),
  ];
  return JSON.stringify({ Version: "2012-10-17", Statement });
}

describe.skipIf(!hasMinio || !hasBubblewrap || process.versions.bun)("a new user follows", () => {
  test("the tutorial", async () => {
    const { reader } = await readerOf("tutorial");
    await reader.followUntil("s3cfs ui");
    const ui = await reader.start();
    await reader.followUntil();
    // It was left open, stood in nobody's way, and has followed.
    const { commits } = await (await fetch(ui.line.replace("/?", "/api/commits?"))).json();
    expect(commits[0].label).toBe("git init -q -b main");
    expect(await ui.interrupt()).toBe(0);
  });

  test("the guide to a coding agent", async () => {
    const [token, certificate] = [randomBytes(20).toString("hex"), newCertificate()];
    const git = await gitServer(token, certificate);
    const { reader } = await readerOf("codingAgent", {
      "github.com/acme": `localhost:${git.port}`,
      "my-token": token,
      "anthropic/claude-sonnet-4-6": "scripted/coder",
      "agents: [Coder]": `agents: [Coder], providers: [(await import("${import.meta.dirname}/coder.ts")).provider]`,
    });
    reader.env.NODE_EXTRA_CA_CERTS = certificate.file;

    const printed = await reader.followUntil("// undo.ts");
    expect(printed).toMatch(/pass 1\n.*\+\+\+ b\/greet.test.mjs.*pass 1\n.*\n-.*"hello.*\n\+.*"HELLO/s);
    expect(printed).toContain("The token is s3cfs_secret_");
    expect(filesWith(reader.env.XDG_DATA_HOME, ["s3cfs_secret_"])).not.toEqual([]);
    expect(filesWith(reader.env.XDG_DATA_HOME, [token])).toEqual([]);

    reader.moveToNewMachine();
    await reader.followUntil();
    expect([git.log("agent/greeting"), git.log("main")]).toEqual(["Add a greet function\nFirst\n", "First\n"]);
  });

  test("the guide to an app builder", async () => {
    const port = await freePort();
    const { reader } = await readerOf("appBuilder", { 8080: `${port}` });
    reader.save("model.ts", modelThatRuns("sed -i 's/My app/Bakery/' index.html"));
    await reader.followUntil("node builder.ts");
    const builder = await reader.start();
    await reader.followUntil("Visit 4");

    const headers = { authorization: `Basic ${btoa("ann:my-password")}` };
    const get = (path: string, init?: RequestInit) => fetch(`http://localhost:${port}${path}`, init);
    expect((await get("/history")).status).toBe(401);
    expect((await get("/history", { headers })).headers.get("content-type")).toContain("text/html");
    expect(await (await get("/history/api/processes", { headers })).text()).toContain("server.mjs");
    const fromThePreview = { method: "POST", headers: { ...headers, origin: "http://127.0.0.1:1" }, body: "{}" };
    expect((await get("/turns/2", fromThePreview)).status).toBe(403);

    expect(await builder.interrupt()).toBe(0);
    reader.moveToNewMachine();
    const again = await reader.start("node builder.ts");
    await reader.followUntil();
    expect(await again.interrupt()).toBe(0);
  });

  test("the guide to a data agent", async () => {
    const { reader, config } = await readerOf("dataAgent");
    const [client, Bucket] = [s3Client(config), config.bucket];
    onTestFinished(() => client.destroy());
    const put = (name: string, rows: string) =>
      client.send(new PutObjectCommand({ Bucket, Key: `sales/${name}.csv`, Body: `region,amount\n${rows}` }));
    const get = async (Key: string) =>
      (await client.send(new GetObjectCommand({ Bucket, Key }))).Body.transformToString();
    await put("january", "north,120\nsouth,70\n");
    await put("february", "north,80\nsouth,30\n");
    const sum = `awk -F, 'FNR > 1 { total[$1] += $2 } END { for (r in total) print r "," total[r] }' /data/*.csv`;
    reader.save("model.ts", modelThatRuns(`rm /data/january.csv; ${sum} | sort > out/totals.csv`));

    const { accessKeyId, secretAccessKey, sessionToken } = await assumeRole(config, dataAgentPolicy(Bucket));
    Object.assign(reader.env, {
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_SESSION_TOKEN: sessionToken,
    });

    await reader.followUntil("--delete");
    expect(await get("answers/ann/totals.csv")).toBe("north,200\nsouth,100\n");
    expect(await get("sales/january.csv")).toContain("north,120");

    await put("january", "north,1\n");
    await put("march", "west,5\n");
    await client.send(new DeleteObjectCommand({ Bucket, Key: "sales/february.csv" }));
    await reader.followUntil();
    expect(await reader.run(`npx s3cfs cat out/totals.csv -w s3://${Bucket}/analysts/ann`)).toBe("north,1\nwest,5\n");
  });
});
