// Runs one real command after another, with a file call between them, and prints each step that was acknowledged.
import { writeSync } from "node:fs";
import { S3CachedFsManager } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";

const { mount, manager, provider } = JSON.parse(process.argv[2] as string);
process.stdin.on("end", () => process.exit(1)).resume();
writeSync(1, "mounting\n");
const fs = await new S3CachedFsManager(manager).mount(mount);
const shell = new WorkspaceShell({ filesystem: fs, provider });

// It refuses to go on from a checkout that shows part of a step.
const STEP = `set -e
  n=$(cat step 2> /dev/null || echo 0)
  if [ $n -gt 0 ]; then
    test "$(echo *)" = "$(echo big dir-$n link step)" -a "$(cat link dir-$n/* | sort -u)" = $n -a "$(tail -1 big)" = $n
    test "$n" = "$EXPECTED"
    mv dir-$n dir-$((n + 1))
  else mkdir dir-1; fi
  n=$((n + 1))
  for i in 1 2 3 4 5 6 7 8; do echo $n > dir-$n/$i; sleep 0.002; done
  if [ $((n % 10)) = 0 ]; then head -c 9000000 /dev/urandom > big; fi
  printf '\\n%s\\n' $n >> big
  ln -sf dir-$n/1 link
  echo $n > step`;

for (;;) {
  const step = Number(Buffer.from(await fs.readFile("/workspace/step").catch(() => "0")));
  const result = await shell.exec(STEP, { env: { EXPECTED: `${step}` } });
  if (result.exitCode !== 0) throw new Error(`step ${step + 1}: ${JSON.stringify(result)}`);
  writeSync(1, `command ${step + 1}\n`);
  await fs.writeFile("/called", `${step + 1}`);
  writeSync(1, `call ${step + 1}\n`);
}
