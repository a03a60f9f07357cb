// Holds a liveness until its standard input ends, and prints the instance.
import { ProcessLiveness } from "../../src/workspace/mount/process-liveness.ts";

const held = new ProcessLiveness(JSON.parse(process.argv[2] as string)).hold();
console.log(held.instance);
process.stdin.on("end", held.release).resume();
