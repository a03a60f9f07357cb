import { expect, it, onTestFinished } from "vitest";
import { bootDebian } from "./debian-vm.ts";
import { addUser, runGuestSuite } from "./guest-suite.ts";

const MINUTES = 60;
/** The canary repeats its first test to meet more orders of events, which here would take minutes each. */
const WITHOUT_REPEATS = "^(?!.*leaving nothing .[23].$)";

it("the provider container works on Docker's own daemon", { timeout: MINUTES * 60_000 }, async () => {
  const vm = await bootDebian({ minutes: MINUTES });
  onTestFinished(() => vm.stop());
  await addUser(vm, "tester");
  await vm.sh("usermod --append --groups docker tester; /project/test/vm/guest/make-images.sh");
  const passed = await runGuestSuite(vm, "docker", { user: "tester", only: WITHOUT_REPEATS });
  for (const part of ["the contract", "the canary", "a container"]) {
    expect(passed).toContainEqual(expect.stringContaining(part));
  }
});
