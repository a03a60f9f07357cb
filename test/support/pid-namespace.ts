import { readlinkSync } from "node:fs";

/** Linux gives its first PID namespace this fixed number. */
const HOSTS_NAMESPACE = "pid:[4026531836]";

/** Whether no signal of this run can reach the host's other processes. Suites of hogs and bombs run only then. */
export const hasPidNamespace = process.platform === "linux" && readlinkSync("/proc/self/ns/pid") !== HOSTS_NAMESPACE;

export const PID_NAMESPACE_NOTICE =
  "The tests of a sandbox's limits and network, and of containers, are skipped: they run hogs and `kill -1`, and so " +
  "need a PID namespace. `npm run test:node -- FILE` makes one where the host allows it.";
