import { expect } from "vitest";
import type { Vm } from "./debian-vm.ts";

/** Runs `guest/NAME.suite.ts` inside the VM. Rejects unless it passes, and resolves to the names of the tests that ran. */
export async function runGuestSuite(vm: Vm, name: string, { user = "root", only = "" } = {}): Promise<string[]> {
  const report = `/tmp/${name}-${user}.json`;
  const { exitCode, stdout, stderr } = await vm.run(
    `cd /project && runuser -u ${user} -- env NODE_COMPILE_CACHE=/tmp/compiled-${user} node node_modules/vitest/vitest.mjs run ` +
      `--config test/vm/guest/vitest.config.ts --configLoader native --reporter verbose --reporter json ` +
      `--outputFile ${report} -t '${only}' ${name}.suite.ts`,
    (text) => process.stdout.write(text),
  );
  expect(exitCode, (stdout + stderr).slice(-8000)).toBe(0);
  const [{ assertionResults }] = JSON.parse(await vm.sh(`cat ${report}`)).testResults;
  return assertionResults.filter(({ status }) => status === "passed").map(({ fullName }) => fullName);
}

/** A user who is not root, with a systemd of their own as docs/operations/deploying.md sets one up. Resolves to the uid. */
export function addUser(vm: Vm, name: string): Promise<string> {
  return vm.sh(`
    useradd --system --create-home --home-dir /var/lib/${name} ${name}
    loginctl enable-linger ${name}
    systemctl start user@$(id -u ${name})
    id -u ${name}`);
}
