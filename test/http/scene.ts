// A small shop that an agent has worked on, with one of each thing that the page shows.
import { crc32, deflateSync } from "node:zlib";

/** A disc of one colour. */
export function png(side: number, colour: number[]): Buffer {
  const chunk = (type: string, data: Buffer) => {
    const framed = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
    framed.writeUInt32BE(data.length);
    framed.writeUInt32BE(crc32(framed.subarray(4, -4)), framed.length - 4);
    return framed;
  };
  const pixel = (x: number, y: number) => [...colour, Math.hypot(x - side / 2, y - side / 2) < side * 0.4 ? 255 : 0];
  const rows = Array.from({ length: side }, (_, y) => [
    0,
    ...Array.from({ length: side }, (_, x) => pixel(x, y)).flat(),
  ]);
  const header = Buffer.from([0, 0, side >> 8, side & 255, 0, 0, side >> 8, side & 255, 8, 6, 0, 0, 0]);
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(Buffer.from(rows.flat()))),
    chunk("IEND", Buffer.alloc(0)),
  ];
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...chunks]);
}

const CART = `import { priceOf } from "./prices.ts";

export interface Item {
  sku: string;
  quantity: number;
}

/** In cents, before shipping. */
export function total(items: Item[]): number {
  let sum = 0;
  for (const { sku, quantity } of items) {
    sum += priceOf(sku) * quantity;
  }
  return sum;
}

export function shipping(items: Item[]): number {
  return total(items) > 5000 ? 0 : 490;
}
`;

const DISCOUNTS = `const CODES = new Map([
  ["WELCOME", 0.1],
  ["WINTER", 0.25],
]);

/** The share of the price that a code takes off. */
export function discountOf(code = ""): number {
  return CODES.get(code.trim().toUpperCase()) ?? 0;
}
`;

const FILES = {
  ".gitignore": "node_modules/\n*.log\n",
  "README.md": "# Shop\n\nA cart, prices and a checkout.\n",
  "package.json": '{\n  "name": "shop",\n  "type": "module"\n}\n',
  "src/cart.ts": CART,
  "src/prices.ts": "export const priceOf = (sku: string): number => (sku ? 1200 : 0);\n",
  "src/util.ts": "export const cents = (euros: number): number => Math.round(euros * 100);\n",
  "public/logo.png": png(96, [220, 90, 60]),
};

/** Leaves a server running, which the shell's close ends. `mount` takes more options for the store. */
export async function shop(mount, WorkspaceShell) {
  const fs = await mount({ prefix: "agents/alice" });
  const write = (label: string, turn: string | undefined, files: object) =>
    fs.batch(
      async (fs) => {
        for (const [name, data] of Object.entries(files)) {
          await fs.mkdir(`/workspace/${name}`.replace(/\/[^/]*$/, ""), { recursive: true });
          await fs.writeFile(`/workspace/${name}`, data);
        }
      },
      { label, tags: turn && { turn } },
    );
  await write("import shop", undefined, FILES);
  await fs.snapshot("start");

  const fork = await mount({ prefix: "agents/bob", from: { prefix: "agents/alice", snapshot: "start" } });
  const forkShell = new WorkspaceShell({ filesystem: fork });
  await forkShell.exec("sed -i 's/> 5000/> 3000/' src/cart.ts");
  await forkShell.exec("echo '\nRun `npm test` before you push.' >> README.md");
  await forkShell.close();

  const shell = new WorkspaceShell({ filesystem: fs, provider: { type: "bubblewrap", autosaveMs: 100 } });
  const run = (turn: string, command: string) => shell.exec(command, { tags: { turn } });
  await run("1", "mkdir -p node_modules/left-pad && echo 'module.exports = 1' > node_modules/left-pad/index.js");
  await run("1", "mv src/util.ts src/money.ts");
  await write("write public/logo.png", "1", { "public/logo.png": png(96, [37, 99, 217]) });

  const before = fs.revision;
  const server = await shell.spawn(
    `printf '\\033[1;32mready\\033[0m on \\033[36mhttp://localhost:5173\\033[0m\\n'; echo 'no favicon' >&2; sleep 0.3; date > visits.log; sleep 600`,
    { service: "web" },
  );
  for await (const commit of fs.watch({ after: before })) if (commit.background) break;

  await write("write src/discounts.ts", "2", { "src/discounts.ts": DISCOUNTS });
  await write("edit src/cart.ts", "2", {
    "src/cart.ts": CART.replace('prices.ts";', 'prices.ts";\nimport { discountOf } from "./discounts.ts";')
      .replace("total(items: Item[])", "total(items: Item[], code?: string)")
      .replace("return sum;", "return Math.round(sum * (1 - discountOf(code)));"),
  });
  await run("2", "grep -c discountOf src/prices.ts > check.log");
  await run("2", "sed -i 's/> 5000/>= 4000/' src/cart.ts");
  return { fs, fork, shell, server };
}
