import { DatabaseSync } from "node:sqlite";

const db = new DatabaseSync("shop.db");
db.exec("pragma journal_mode = wal; create table if not exists orders (item text)");

/** POST /orders/ITEM takes an order, and any request there lists them all. */
function orders(request, response) {
  if (request.method === "POST") db.prepare("insert into orders values (?)").run(request.url.slice(1));
  const items = db.prepare("select item from orders order by rowid").all();
  response.end(JSON.stringify({ items: items.map(({ item }) => item), startedAt: performance.timeOrigin }));
}

export default {
  server: { host: "127.0.0.1", port: 5173, strictPort: true },
  plugins: [{ name: "orders", configureServer: ({ middlewares }) => void middlewares.use("/orders", orders) }],
};
