// Uses a store and does not close it. Prints whether the AWS SDK was loaded.
import { createRequire } from "node:module";
import { openStore, resolveStoreIdentity } from "../../src/storage/store/open-store.ts";

const config = JSON.parse(process.argv[2] as string);
await resolveStoreIdentity(config);
const { store } = await openStore(config);
await store.put("k", new Uint8Array(1));
await store.get("k");
console.log(Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("@aws-sdk")));
