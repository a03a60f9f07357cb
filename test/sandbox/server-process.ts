import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import "./poor-line.ts";

// A server that runs some commands, says so, and then waits to be killed or, if nothing runs, exits.
const { setup, finished, unfinished } = JSON.parse(process.argv[2] as string);
const sandbox = await Sandbox.open(setup);
const job = { cwd: "/workspace", env: {}, onOutput() {} };
await sandbox.run({ ...job, command: finished }).ended;
if (unfinished) sandbox.run({ ...job, command: unfinished });
console.log("running");
