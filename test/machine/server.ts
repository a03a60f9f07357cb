import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { readRecord } from "../../src/host/sandbox-record.ts";
import { PROCESS_NAME } from "../../src/supervisor/protocol/launch.ts";
import { hostProcesses } from "../sandbox/rig.ts";
import { startChild } from "../support/child.ts";

/** See server-process.ts. A call that it does not live to answer resolves to undefined. */
export function startServer(config: object, onError: (message: string) => void) {
  const child = startChild(join(import.meta.dirname, "server-process.ts"), config);
  onTestFinished(child.kill);
  const answers = [];
  createInterface({ input: child.process.stdout }).on("line", (line) => {
    const { id, told, error, code, result } = JSON.parse(line);
    if (told) onError(told);
    else if (error) answers[id].reject(Object.assign(new Error(error), { code }));
    else answers[id].resolve(result ?? {});
  });
  const died = child.ended.then((how) => {
    if (how !== "SIGKILL") throw new Error(`the server ended by itself: ${how}`);
  });
  return {
    kill: child.kill,
    ask(call: string, ...args: unknown[]) {
      const answer = Promise.withResolvers();
      child.process.stdin.write(`${JSON.stringify({ id: answers.push(answer) - 1, call, args })}\n`);
      return Promise.race([answer.promise, died]);
    },
  };
}

/** The supervisor of the sandbox in this home: the nearest of its name among the launcher's descendants. */
export function supervisorPid(home: string): number {
  const all = hostProcesses();
  for (let parents = [readRecord(join(home, "sandbox")).launcher.pid]; parents.length > 0; ) {
    const children = all.filter(({ parent }) => parents.includes(parent));
    const supervisor = children.find(({ args }) => basename(args.split(" ")[0]) === PROCESS_NAME);
    if (supervisor) return supervisor.pid;
    parents = children.map(({ pid }) => pid);
  }
  throw new Error("the sandbox has no supervisor");
}
